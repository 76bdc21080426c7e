"""Plans written by hand, and ways to execute them."""

import numpy as np

from dgcloud.host.errors import ModelError
from dgcloud.host.measure.assignment import Assignment
from dgcloud.host.measure.case_run import measure
from dgcloud.host.measure.timing import Timer
from dgcloud.schema.bundle import Bundle
from dgcloud.schema.plan import Baseline, Case, Plan, Scenario
from dgcloud.schema.stored_tensors import Tensor
from dgcloud.schema.tensors import encode
from dgcloud.schema.timing import Timing
from dgcloud.schema.workloads import Expected, ModelFile, Step, Tolerance, Workload

QUICK = {"num_runs": 3, "min_secs": 0, "warmup_min_secs": 0, "load_runs": 1}
X = np.linspace(-1, 1, 16, dtype=np.float32).reshape(1, 16)


class SteppingTimer:
    """Time moves only when it is told to, or by `tick_ns` at every reading."""

    def __init__(self, tick_ns=0):
        self.ns, self.tick_ns = 0, tick_ns

    def now_ns(self):
        self.ns += self.tick_ns
        return self.ns

    def sleep(self, secs):
        self.ns += round(secs * 1e9)


def hand_written_plan(runtime, workloads, cases, baseline=None):
    """Completes the cases as planning does. Those with a pairing take turns with the `baseline` file."""
    plan = Plan(runtime=runtime, workloads=workloads, cases=cases)
    for case in cases:
        case.work = plan.sides(case)[-1].work()
        if case.pairing:
            place = plan.place_baseline(plan.workload(case).model_copy(update={"file": baseline}))
            settings = {"scenario": case.scenario, "run_delay_secs": case.timing.run_delay_secs}
            case.baseline = Baseline(workload=place, shared_workload=place, changes=[], **settings)
    return plan


class Plans:
    def __init__(self, folder):
        self.folder = folder
        self.blobs = Bundle.blobs_in(folder / "bundle")

    def tensor(self, name, value):
        """A plain Python value becomes a scalar."""
        array = np.asarray(value)
        dtype, data = encode(array)
        scalar = not isinstance(value, np.ndarray)
        return Tensor(name=name, dtype=dtype, shape=array.shape, blob=self.blobs.add_bytes(data), scalar=scalar)

    def step(self, inputs, expected=None, label=None):
        tolerances = {"tolerance": Tolerance(atol=1e-5, rtol=1e-4), "fp16_tolerance": Tolerance(atol=0.01, rtol=0.01)}
        return Step(
            inputs=[self.tensor(*item) for item in inputs.items()],
            expected=[
                Expected(tensor=self.tensor(*item), position=position, **tolerances)
                for position, item in enumerate((expected or {}).items())
            ],
            label=label,
        )

    def file(self, path, companions=()):
        blob = self.blobs.add_file(path)
        return ModelFile(
            blob=blob,
            file_name=f"model{path.suffix}",
            companions={name: self.blobs.add_file(path.parent / name) for name in companions},
            identity_sha256=blob.sha256,
            size_bytes=blob.size_bytes,
        )

    def workload(self, path, inputs=None, expected=None, *, companions=(), **fields):
        fields.setdefault("sequences", [[self.step({"x": X} if inputs is None else inputs, expected)]])
        return Workload(name=path.stem, file=self.file(path, companions), **fields)

    def case(self, workload, index=0, *, scenario=None, timing=None, **fields):
        scenario = Scenario(**{"name": "test", "num_threads": 1} | (scenario or {}))
        return Case(
            index=index, model=workload.name, scenario=scenario, timing=Timing(**QUICK | (timing or {})), **fields
        )

    def bundle(self, *workloads, runtime="onnx", baseline=None, **options):
        cases = [self.case(workload, index, **options) for index, workload in enumerate(workloads)]
        return Bundle.save(
            self.folder / "bundle", hand_written_plan(runtime, workloads, cases, baseline and self.file(baseline))
        )

    def measure(self, workload, runtime="onnx", *, baseline=None, child=None, timer=None, **options):
        """In this process, which is quick; or in `child`, for torch, which must be the first import."""
        case = self.case(workload, **options)
        sides = hand_written_plan(runtime, [workload], [case], baseline and self.file(baseline)).sides(case)
        assignment = Assignment(case, sides, self.blobs)
        try:
            if child:
                return child.call("measure", assignment, self.folder)
            return measure(assignment, self.folder, timer or Timer())
        except ModelError as error:
            return assignment.failed_cell(error)
