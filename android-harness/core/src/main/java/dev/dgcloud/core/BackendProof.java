package dev.dgcloud.core;

import dev.dgcloud.core.Records.Backend;

/** Keeps the CPU's time from being reported as an accelerator's. */
final class BackendProof {
  /** From this level on, NNAPI can be told to leave out its own CPU implementation. */
  private static final int NNAPI_DEVICE_CHOICE_SDK = 29;

  private BackendProof() {}

  static void requirePossible(Plan.Scenario scenario, Integer sdk) throws Unsupported {
    if (scenario.backend.equals("nnapi") && scenario.disableNnapiCpu && sdk != null && sdk < NNAPI_DEVICE_CHOICE_SDK) {
      throw new Unsupported(
          "Before Android 10, NNAPI cannot be kept off the CPU; to measure it anyway, set disable_nnapi_cpu = false");
    }
  }

  static void require(Backend backend, Plan.Scenario scenario) throws Unsupported, Failure {
    backend.requested = scenario.backend;
    // An ExecuTorch file fixes its own back ends, so `cpu` takes whatever the model was exported for.
    if (backend.requested.equals("cpu") || backend.observed.equals(Backend.UNVERIFIED)) {
      return;
    }
    if (!backend.observed.equals(scenario.backend)) {
      String why = backend.detail == null ? "" : " (" + backend.detail + ")";
      throw new Unsupported(scenario.backend + " took no node, so the model fell back to " + backend.observed + why);
    }
    if (backend.observed.equals("nnapi") && !scenario.disableNnapiCpu && scenario.nnapiAcceleratorName == null) {
      backend.detail = "NNAPI may have used its own CPU implementation";
    }
    boolean counted = backend.delegatedNodes != null && backend.totalNodes != null;
    if (scenario.requireFullDelegation && counted && backend.delegatedNodes < backend.totalNodes) {
      throw Failure.partlyDelegated(scenario, backend.delegatedNodes + " of " + backend.totalNodes + " nodes");
    }
  }
}
