package dev.dgcloud.core;

import java.io.File;
import java.io.IOException;
import java.util.List;
import java.util.stream.Collectors;

/** Executes a plan: a start record, a begin and a cell record for each case, and an end record. */
public final class Execution {
  final Bundle bundle;
  final List<OpenLibrary> libraries;
  final Device device;
  final Pulse pulse;
  final JobConditions jobConditions = new JobConditions();
  final File scratch;
  private final File models;
  private final BesideModels beside;
  private final Outlet outlet;

  /** The adapters are in the order of the plan's libraries; a plan that lists none takes one. */
  public Execution(Bundle bundle, List<Adapter> adapters, Device device, Outlet outlet, File folder) {
    this.bundle = bundle;
    this.libraries = adapters.stream().map(OpenLibrary::new).collect(Collectors.toList());
    this.device = device;
    this.outlet = outlet;
    this.pulse = new Pulse(outlet);
    this.models = new File(folder, "models");
    this.scratch = new File(folder, "scratch");
    this.beside = new BesideModels(bundle.besideFolder, pulse);
  }

  /** One that only opens sides, whose files the harness's own process has unpacked and checked. */
  static Execution forLaunch(Bundle bundle, List<Adapter> adapters, File folder) {
    Outlet silent =
        new Outlet() {
          @Override
          public void write(String line) {}

          @Override
          public void heartbeat(String text) {}
        };
    Execution execution = new Execution(bundle, adapters, Records.DeviceFacts::new, silent, folder);
    execution.beside.verifies = false;
    return execution;
  }

  /** The file to load, with any external data next to it. */
  File file(Plan.ModelFile model) throws Exception {
    return bundle.holds(model) ? bundle.unpack(model, models) : beside.find(model);
  }

  /** A case that fails is reported in its cell. Only a fault that prevents reporting is thrown. */
  public void run(Selection selection, String run) throws IOException {
    List<Plan.Case> cases = bundle.plan.cases.stream().filter(selection.includes).collect(Collectors.toList());
    RecordWriter records = new RecordWriter(outlet, bundle.planHash, run);
    records.write(start(selection, cases));
    String unpacked = null;
    for (Plan.Case planned : cases) {
      if (!planned.model.equals(unpacked)) {
        Folders.emptied(models);
        unpacked = planned.model;
      }
      CaseRun caseRun = new CaseRun(this, planned, selection, records);
      Records.Begin begin = new Records.Begin();
      begin.caseIndex = planned.index;
      if (planned.frames != null) {
        begin.cell = caseRun.failedCell(new Failure("It was cut short", null));
      }
      records.write(begin);
      pulse.doing(planned.model + " " + planned.scenario.name);
      Watchdog watchdog = new Watchdog(caseRun, records);
      watchdog.start();
      Records.Cell cell;
      try {
        cell = caseRun.cell();
      } finally {
        watchdog.release();
      }
      records.write(cell);
    }
    records.write(new Records.End());
    Folders.emptied(models);
    Folders.emptied(scratch);
  }

  private Records.Start start(Selection selection, List<Plan.Case> cases) {
    Records.Start start = new Records.Start();
    start.harness = selection.harness;
    start.harnessVersion = Integer.toString(selection.harnessVersion);
    start.runtime = bundle.plan.runtime;
    start.runtimeVersion = bundle.usesOwnLibrary() ? libraries.get(0).adapter.version() : null;
    start.device = device.facts();
    for (Plan.Case planned : cases) {
      Records.CaseName name = new Records.CaseName();
      name.index = planned.index;
      name.model = planned.model;
      name.scenario = planned.scenario.name;
      start.cases.add(name);
    }
    return start;
  }
}
