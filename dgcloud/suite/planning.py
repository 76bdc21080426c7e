"""A suite becomes plans, one for each runtime. The same suite gives the same bytes."""

import hashlib
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from dgcloud.progress import Progress
from dgcloud.runtimes import Runtime
from dgcloud.schema.bundle import Bundle
from dgcloud.schema.plan import Case, Pairing, Plan, Scenario
from dgcloud.suite.config.paths import shown
from dgcloud.suite.config.scenarios import obstacle
from dgcloud.suite.data import binding, limits
from dgcloud.suite.data.tensors import Tensors
from dgcloud.suite.loading import Model, Suite
from dgcloud.suite.models import revisions
from dgcloud.suite.models.inspection import Files, Inspected, Inspector, baseline_files, files_of
from dgcloud.suite.models.preflight import Preflight
from dgcloud.suite.workloads import WorkloadMaker


@dataclass(frozen=True)
class Unsupported:
    """A case that no device could run."""

    model: str
    scenario: str
    runtime: Runtime
    reason: str


@dataclass(frozen=True)
class Planned:
    bundles: list[Bundle]
    unsupported: list[Unsupported] = field(default_factory=list)
    order: list[tuple[str, str]] = field(default_factory=list)
    """Every model and scenario, unsupported ones included, as the user listed them."""
    host_ms: dict[str, float] = field(default_factory=dict)
    """The pre-flight's time for one inference. It varies, so it is in no plan."""


def make_plans(suite: Suite, folder: Path, *, for_phones: bool, progress: Progress) -> Planned:
    planned = Planned(bundles=[])
    runnable: dict[str, list[Scenario]] = {}
    for model in suite.models:
        for scenario in model.scenarios:
            planned.order.append((model.name, scenario.name))
            if reason := obstacle(model.runtime, scenario, suite.config.runtimes.get(model.runtime)):
                planned.unsupported.append(Unsupported(model.name, scenario.name, model.runtime, reason))
            else:
                runnable.setdefault(model.name, []).append(scenario)
    models = [model for model in suite.models if model.name in runnable]
    with Preflight(models) as preflight:
        preflight.warm_up()
        inspector = Inspector(suite, preflight, progress, for_phones)
        inspected = _inspect(models, inspector, folder)
        if len(models) == len(suite.models):
            binding.check_flags(suite.shapes, [found.inputs for found in inspected])
        for runtime in dict.fromkeys(model.runtime for model in models):
            plan = Plan(runtime=runtime, workloads=[], cases=[])
            tensors = Tensors(Bundle.blobs_in(folder / runtime), progress)
            for found in (found for found in inspected if found.model.runtime == runtime):
                workload, host_ms = WorkloadMaker(found, inspector, tensors).make()
                plan.workloads.append(workload)
                for scenario in runnable[workload.name]:
                    plan.cases.append(_case(len(plan.cases), found, scenario, suite))
                if host_ms is not None:
                    planned.host_ms[workload.name] = host_ms
            planned.bundles.append(_bundle(plan, folder / runtime, for_phones))
    return planned


def _inspect(models: list[Model], inspector: Inspector, folder: Path) -> list[Inspected]:
    """Every file is found and sized before the first is copied."""
    with tempfile.TemporaryDirectory(prefix="dgcloud-") as scratch:
        pairs = [
            (model, files_of(model), _baseline(model, inspector, Path(scratch, str(index))))
            for index, model in enumerate(models)
        ]
        sizes_bytes: dict[Runtime, dict[Path, int]] = {}
        for model, *both in pairs:
            sizes = sizes_bytes.setdefault(model.runtime, {})
            sizes.update({files.path: files.size_bytes for files in both if files})
            if inspector.for_phones:
                limits.check_plan(sum(sizes.values()), f"The {model.runtime} models, up to {shown(model.table.file)}")
        return [
            inspector.inspect(model, own, other, Bundle.blobs_in(folder / model.runtime)) for model, own, other in pairs
        ]


def _baseline(model: Model, inspector: Inspector, scratch: Path) -> Files | None:
    table, ref = model.table, inspector.suite.against
    if ref is None:
        path = table.baseline
        return baseline_files(model, path, f"The baseline {shown(path)}") if path else None
    if path := revisions.baseline_at(ref, table.file, scratch):
        return baseline_files(model, path, f"{shown(table.file)} at {ref}")
    inspector.progress.notice(f"{model.name} has no baseline: {shown(table.file)} is new since {ref}.")
    return None


def _case(index: int, found: Inspected, scenario: Scenario, suite: Suite) -> Case:
    table = found.model.table
    return Case(
        index=index,
        model=found.model.name,
        scenario=scenario,
        timing=table.timing.for_plan(),
        pairing=_pairing(table.timing.paired_blocks, f"{table.seed}/{scenario.name}") if found.baseline else None,
        profile=table.profile,
        loop=suite.scenarios.loop(scenario),
    )


def _pairing(blocks: int, key: str) -> Pairing:
    """Every two blocks hold one of each order, so that a slow model, which stops early, is balanced too."""
    orders: list[Literal["ABBA", "BAAB"]] = []
    for coin in hashlib.shake_128(key.encode()).digest(blocks):
        orders += ("ABBA", "BAAB") if coin & 1 else ("BAAB", "ABBA")
    return Pairing(orders=orders[:blocks])


def _bundle(plan: Plan, folder: Path, for_phones: bool) -> Bundle:
    blobs = plan.blobs()
    if for_phones:
        limits.check_plan(sum(blob.size_bytes for blob in blobs), f"The {plan.runtime} models and their data")
    # Discarded guesses and unused host outputs leave blobs behind.
    for leftover in set(Bundle.blobs_in(folder).folder.iterdir()) - set(map(Bundle.blobs_in(folder).path, blobs)):
        leftover.unlink()
    return Bundle.save(folder, plan)
