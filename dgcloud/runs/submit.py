"""A new run: check everything that is free to check, then write the journal, then spend."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from dgcloud.errors import InfrastructureError, UsageError
from dgcloud.farms.settings import DeviceSet
from dgcloud.gate.checks.table import bounds_set
from dgcloud.host.engines import is_installed
from dgcloud.progress import Progress
from dgcloud.runs.budget import budget_gaps, config_name
from dgcloud.runs.choosing import chosen_baselines, place_in_history, with_origins
from dgcloud.runs.control import finish, guarding_jobs, send_runs
from dgcloud.runs.departures import departure
from dgcloud.runs.driver import Driver
from dgcloud.runs.estimate import plan_case, plan_feature
from dgcloud.runs.follow_ups import possible_confirmations
from dgcloud.runs.forewarning import check_abis, lost_pinned_devices, unfinished_twins
from dgcloud.runs.journal import Journal, PlanEntry, PlannedCase
from dgcloud.runs.kept_models import keep_models
from dgcloud.runs.load_times import LoadTimes, assumed_secs
from dgcloud.runs.memory_fit import memory_warnings
from dgcloud.runs.packaging import package
from dgcloud.runs.run import Run
from dgcloud.runs.schedule import Scheduler
from dgcloud.runs.services import Farms, Services
from dgcloud.runs.shared_store import shared_store
from dgcloud.runs.sharing import fetch
from dgcloud.runs.status import DryRun, RunStatus, job_summary
from dgcloud.runs.targets import resolve_targets
from dgcloud.runs.unchanged import without_unchanged
from dgcloud.runs.workflow import workflow_id
from dgcloud.schema.bundle import Bundle
from dgcloud.schema.policy import GatePolicy
from dgcloud.schema.results import Results, Selection
from dgcloud.schema.settings import SharedStore
from dgcloud.scratch import scratch_folder
from dgcloud.store.ancestry import checkout_of
from dgcloud.store.pin import read_pin
from dgcloud.store.project import Project
from dgcloud.store.runs import PLANS_FOLDER, Store
from dgcloud.suite import tiers
from dgcloud.suite.comparing import as_comparison, names_builds
from dgcloud.suite.features.budgets import check_budgets, idle_budget_warnings
from dgcloud.suite.models.preflight import Preflight
from dgcloud.suite.planned import Planned
from dgcloud.suite.request import SuiteRequest
from dgcloud.suite.suite import Suite
from dgcloud.version import VERSION


@dataclass(frozen=True)
class Submission:
    suite: SuiteRequest
    devices: Sequence[str] = ("host",)
    gate: bool = False
    detach: bool = False
    libraries: Sequence[str] | None = None
    """The --library flags of `compare`. None for any other command."""
    loaded: Suite | None = None
    """A suite that was put together in memory, in place of the one that `suite` asks for."""
    changed_only: bool = False
    versions: Mapping[str, str] = field(default_factory=dict)
    """For a round of `bisect`, as `Journal.versions`."""

    @property
    def set_names(self) -> Sequence[str]:
        return self.devices or ("host",)

    def load(self, progress: Progress) -> Suite:
        request = replace(self.suite, with_features=self.libraries is None).showing(progress)
        suite = self.loaded or tiers.load_on_sets(request, self.set_names, progress)
        if self.changed_only:
            return without_unchanged(suite, self.set_names, progress)
        if self.libraries is not None:
            for_phones = any(suite.config.device_set(name).farm != "host" for name in self.set_names)
            suite = as_comparison(suite, self.libraries, for_phones=for_phones)
            tiers.require_reference_everywhere(suite, self.set_names)
        return suite


def submit(submission: Submission, services: Services) -> Results | RunStatus:
    """The status, for a detached run."""
    store = Store.at(submission.suite.cwd)
    store.mark_attempt()
    suite = submission.load(services.progress)
    sets = _device_sets(suite, submission)
    with ExitStack() as stack:
        warm = stack.enter_context(services.warm)
        if any(device_set.farm == "host" for device_set in sets.values()):
            for runtime in filter(is_installed, dict.fromkeys(model.runtime for model in suite.models)):
                warm.prepare(runtime)
        preflight = stack.enter_context(Preflight(suite.models, warm))
        preflight.warm_up()  # Its child starts up while the farms and the packager are imported.
        farms = stack.enter_context(closing(Farms(services, suite.config.farms)))
        packager = None
        if any(farms[device_set.farm].traits.needs_apks for device_set in sets.values()):
            # Opened now, so that the key and the JVM warm up during the pre-flight.
            packager = stack.enter_context(services.packager(services.progress, services.environ))
            packager.anticipate(model.table.file for model in suite.models)
        with _draft_folder(store) as draft:
            journal, scheduler = _draw_up(submission, suite, sets, farms, services, draft, preflight, dry=False)
            if excess := scheduler.cost().over(journal.budget):
                raise over_budget(excess)
            run = Run.create(store, journal, draft)
        stack.enter_context(run.held())
        stack.enter_context(guarding_jobs(run, farms, services))
        driver = Driver(run, farms, services)
        try:
            if packager:
                package(run, farms, packager)
        except BaseException:
            run.discard()
            raise
        store.mark_started(journal.run_id)
        driver.start_jobs()
        warm.close()  # A job that confirms another must not share its memory's layout, and with it any bias.
        _check_started(run, driver, submission.detach)
        if submission.detach and not suite.models:
            finish(run, driver, services)
            return RunStatus(run_id=journal.run_id, state="finished", jobs=[])
        if submission.detach:
            run.journal.detached = True
            run.save()
            jobs = [job_summary(run.journal, job) for job in run.journal.jobs]
            return RunStatus(run_id=journal.run_id, state="in_progress", jobs=jobs)
        results = finish(run, driver, services)
    send_runs(run, services)
    return results


def dry_run(submission: Submission, services: Services) -> DryRun:
    """Makes every check that `submit` makes before it builds, and stores nothing."""
    suite = submission.load(services.progress)
    sets = _device_sets(suite, submission)
    with services.warm, closing(Farms(services, suite.config.farms)) as farms, scratch_folder() as draft:
        preflight = Preflight(suite.models, services.warm)
        journal, scheduler = _draw_up(submission, suite, sets, farms, services, draft, preflight, dry=True)
    return DryRun(
        cells=_cell_count(journal),
        jobs=[job_summary(journal, job) for job in journal.jobs],
        unsupported=journal.unsupported,
        cost=scheduler.cost(),
        confirmation=scheduler.cost_of(possible_confirmations(journal, scheduler)) if journal.gate else None,
        over_budget=scheduler.cost().over(journal.budget),
        left_out=suite.left_out,
    )


def over_budget(excess: str) -> UsageError:
    return UsageError(
        f"This run would take about {excess}.",
        "Raise the budget, or narrow the run with --filter, --scenario or a smaller device set.",
    )


def _cell_count(journal: Journal) -> int:
    places = [(target, device) for target in journal.targets for device in target.members]
    return sum(bool(journal.sets_of(model, target, device)) for target, device in places for model, _ in journal.order)


def _device_sets(suite: Suite, submission: Submission) -> dict[str, DeviceSet]:
    """Leaves out a set that has no case, so that its farm is not opened and no sign-in is needed."""
    return {name: suite.config.device_set(name) for name in tiers.sets_in_use(suite, submission.set_names)}


def _draw_up(
    submission: Submission,
    suite: Suite,
    sets: dict[str, DeviceSet],
    farms: Farms,
    services: Services,
    draft: Path,
    preflight: Preflight,
    dry: bool,
) -> tuple[Journal, Scheduler]:
    suite = replace(suite, device_sets=submission.set_names)
    config = suite.config
    request = submission.suite
    progress = services.progress
    traits = [farms[device_set.farm].traits for device_set in sets.values()]
    for notice in dict.fromkeys(farm.notice for farm in traits if farm.notice):
        progress.warning(notice)
    gated = submission.gate or request.aa
    store = Store.at(request.cwd)
    project = Project.of(store, config.path)
    pin = read_pin(project) if gated else None  # A damaged pin should cost nothing to discover.
    if not gated and not suite.purpose.chooses_sides and (bounds := _bounds(suite)):
        progress.notice(
            f"Without --gate, these are not checked: {', '.join(bounds)}. `dgcloud gate` can judge the run afterwards."
        )
    if gated:
        check_budgets(suite)
    for_phones = any(farm.needs_apks for farm in traits)
    on_host = not all(farm.needs_apks for farm in traits)
    if on_host and not all(map(names_builds, submission.libraries or ())):
        raise UsageError(
            "--library chooses Android libraries, which this computer does not run.",
            "Give --devices only sets of phones, or adb.",
        )
    capacities = [farms.capacity(each.farm) for each in sets.values() if farms[each.farm].traits.needs_apks]
    departs = departure(suite, services.environ)
    shared = _fetch_history(suite, project, services, departs, dry)
    place = place_in_history(suite, store, services.clock.now_secs(), services.environ)
    suite, base = with_origins(suite, project, place, gated=gated)
    planned = services.planner(
        suite,
        draft / PLANS_FOLDER,
        for_phones=for_phones,
        progress=progress,
        capacities=capacities,
        preflight=preflight,
    )
    if suite.purpose.ranks_sides:
        _require_comparable(planned, on_host)
    if base:
        base.apply_to(planned)
    for notice in chosen_baselines(planned):
        progress.notice(notice)
    targets = resolve_targets(sets, farms, progress, must_reach=not dry)
    phone_ids = [device.id for target in targets if farms[target.farm].traits.needs_apks for device in target.devices]
    load_times = LoadTimes(store, phone_ids)
    ram_bytes = min((each.ram_bytes for target in targets for each in target.devices if each.ram_bytes), default=None)
    journal = Journal(
        run_id=str(place.run_id),
        created_at=str(place.created_at),
        dgcloud_version=VERSION,
        git_commit=place.git_commit,
        selection=Selection(
            device_set="+".join(sorted(set(submission.set_names))),
            config=project.config_name if config.path and project.config_name.isprintable() else None,
            narrowed=request.narrows or suite.left_out is not None,
            left_out=suite.left_out,
            limits=tiers.limits_of(suite, submission.set_names),
            experiment=suite.purpose.command,
            uncommitted=place.uncommitted,
            branch=place.branch,
            follows=place.follows,
            checkout=checkout_of(request.cwd),
            departure=departs,
        ),
        gate=config.gate_policy() if gated else None,
        floors=config.gate_policy() if suite.purpose.ranks_sides else GatePolicy(),
        base_rules=planned.base_rules,
        shared=shared,
        farms=config.farms,
        runtimes=config.runtimes | planned.settings,
        budget=config.budget,
        config_file=None if submission.loaded or request.loaded else config_name(config.path, store.root.parent),
        deadlines=config.deadlines,
        plans={bundle.plan.runtime: _plan_entry(bundle, planned, load_times, ram_bytes) for bundle in planned.bundles},
        unsupported=planned.unsupported,
        order=planned.order,
        sides=dict(suite.experiment.names) if suite.experiment else {},
        versions=dict(submission.versions),
        targets=targets,
    )
    journal.selection.workflow = workflow_id(journal.selection, config.gate_policy(), services.environ, gated=gated)
    scheduler = Scheduler(journal, farms)
    for index, target in enumerate(journal.targets):
        for runtime in journal.plans:
            for cases, devices in journal.devices_by_cases(target, runtime).items():
                scheduler.add(scheduler.jobs_for(index, runtime, cases, devices, "measure"))
    check_abis(journal, planned.bundles, farms, progress if dry else Progress())  # Else the packager warns.
    if gated or suite.purpose.ranks_sides:
        for warning in idle_budget_warnings(suite):
            progress.warning(warning)
            journal.warn(warning)
    for warning in (
        *budget_gaps(journal, farms, scheduler),
        *(lost_pinned_devices(journal, pin) if pin else ()),
        *memory_warnings(journal, planned.bundles),
        *unfinished_twins(journal, farms, store),
    ):
        progress.warning(warning)
    if not dry:
        keep_models(suite, gated=gated)
    return journal, scheduler


def _fetch_history(
    suite: Suite, project: Project, services: Services, departs: str | None, dry: bool
) -> SharedStore | None:
    """A refusal stops the run while it is still free. An outage does not, because the run can be sent later."""
    if suite.experiment or suite.request.loaded:
        return None
    shared = shared_store(project, services.environ, services.progress, suite.request.against)
    if shared and shared.access == "write" and departs:
        shared.access = "read"
        services.progress.notice(
            f"This run is not added to the shared history, because {departs}. If this is your team's CI job, "
            "set CI=true."
        )
    reading = fetch(project.store, shared, services.progress, will_send=not dry)
    if not dry:  # That works without credentials.
        reading.raise_refusal()
    reading.tell(services.progress)
    if shared and shared.access == "pull_request":
        services.progress.notice("This run counts as a pull request's, so it is not added to the shared history.")
    return shared


def _bounds(suite: Suite) -> list[str]:
    """The keys of [gate] that put a bound on any of its models or features."""
    gates = [gate for model in suite.models for gate in suite.gates_of(model)]
    gates += [gate for feature in suite.features for gate in suite.gates_of_feature(feature)]
    return sorted({key for gate in gates for key in bounds_set(gate)})


def _require_comparable(planned: Planned, on_host: bool) -> None:
    for key, facts in planned.facts.items():
        match = facts.baseline
        if match and (reason := match.reason or (facts.host_obstacle if on_host else None)):
            raise UsageError(f"{' / '.join(key)} cannot take turns with {match.revision}.", reason)


def _plan_entry(bundle: Bundle, planned: Planned, load_times: LoadTimes, ram_bytes: int | None) -> PlanEntry:
    plan = bundle.plan
    cases: list[PlannedCase] = []
    for case in plan.cases:
        facts = planned.facts[case.model, case.scenario.name]
        if case.frames:
            sides = plan.stage_sides(case.frames.stages)
            cases.append(plan_feature(case, sides, facts, sum(map(assumed_secs, sides)), cases))
            continue
        sides = plan.sides(case)
        load_secs = max(load_times.secs(case, side) for side in sides)
        cases.append(plan_case(case, sides, facts, load_secs, ram_bytes))
    return PlanEntry(plan_hash=bundle.plan_hash, format=plan.format, library=plan.library, cases=cases)


def _check_started(run: Run, driver: Driver, detach: bool) -> None:
    jobs = run.journal.jobs
    if not driver.failures:
        return
    first = next(iter(driver.failures.values()))
    if not any(job.farm_job_id or (job.ticket and job.state == "starting") for job in jobs):
        run.discard()  # Nothing is on the farm, so there is nothing to resume or to keep.
        raise first
    if detach:
        run_id = run.journal.run_id
        raise InfrastructureError(
            f"The farm has not accepted every job of run {run_id}. {first}",
            f"`dgcloud resume {run_id}` carries on without a second job; `dgcloud cancel {run_id}` stops it.",
        )


@contextmanager
def _draft_folder(store: Store) -> Iterator[Path]:
    """Beside the runs, so that becoming one is a rename. Bad input leaves nothing behind."""
    with store.writing(), scratch_folder(store.root, "draft-") as draft:
        yield draft
