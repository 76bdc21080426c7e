"""A baseline that is only a file: `--baseline`, `baseline` in the configuration, or the model itself for `--aa`."""

from collections.abc import Sequence
from dataclasses import replace

from dgcloud.errors import UsageError
from dgcloud.host.errors import ModelError
from dgcloud.host.signature import TensorSpec
from dgcloud.schema.bundle import BlobStore
from dgcloud.schema.stored_tensors import Tensor
from dgcloud.schema.workloads import Step, Workload
from dgcloud.suite.config.paths import shown
from dgcloud.suite.conversions import in_layout
from dgcloud.suite.data.shapes import fixed_sizes
from dgcloud.suite.generation.encoders import generating_like
from dgcloud.suite.matching import counterpart_places
from dgcloud.suite.model import Counterpart, Model
from dgcloud.suite.models import consistency
from dgcloud.suite.models.formats import detect
from dgcloud.suite.models.inspection import Inspected, Inspector
from dgcloud.suite.workloads import Prepared


def file_counterpart(model: Model) -> Counterpart | None:
    """Returns the model with its baseline's file, and that file's own companions. None if it names no baseline."""
    file = model.table.baseline
    if file is None:
        return None
    label = f"The baseline {shown(file)}"
    file_format = detect(file, label)
    if model.runtime not in file_format.readers:
        raise UsageError(
            f"{label} is a model for {file_format.readers[0]}, but '{model.name}' runs on {model.runtime}.",
            "To compare runtimes, name both files to `dgcloud compare`.",
        )
    baseline = model.with_keys(file=file, baseline=None, generate=generating_like(model.table, file))
    scenarios = {scenario.name: scenario for scenario in model.scenarios}
    library = replace(model.library, copy=0)  # A library's second copy is held against its first.
    return Counterpart(shown(file), replace(baseline, format=file_format, library=library), scenarios, is_file=True)


def on_inputs_of(candidate: Prepared, baseline: Model, inspector: Inspector, blobs: BlobStore) -> Prepared:
    """Gives a baseline file the very values that the candidate is given. Raises if it cannot take them."""
    files = inspector.files_of(baseline)
    if files.path != candidate.model.table.file:
        inspector.check_portable(baseline, files)
    inspected = replace(candidate.inspected, model=baseline, file=files.store(blobs), cpu_failure=None)
    given, host_run = candidate.workload, None
    try:
        if not inspected.unchecked:
            signature = inspector.preflight.describe(baseline.runtime, files.path, inspected.file, inspected.method)
            given = _in_layouts(given, signature.inputs, blobs)
            consistency.check_baseline(candidate.inspected, given.sequences[0][0].inputs, signature.inputs)
            inspected = replace(
                inspected, inputs=signature.inputs, outputs=signature.outputs, cpu_failure=signature.cpu_failure
            )
        if candidate.host_run:
            first_step = _workload(given, inspected, [given.sequences[0][:1]])
            first_step.carry = {}
            host_run = inspector.preflight.try_workload(baseline.runtime, first_step, blobs)
    except ModelError as error:
        if not inspector.excuses(baseline, error):
            raise UsageError(f"The baseline {files.label}: {error.cause}", error.remedy) from error
        inspector.warn_untried(f"The baseline {files.label}", error.cause)
    return Prepared(inspected, _workload(given, inspected, given.sequences), host_run, candidate.random_inputs)


def _in_layouts(candidate: Workload, specs: Sequence[TensorSpec], blobs: BlobStore) -> Workload:
    """Transposes each input for which the baseline wants its channels at the other end."""
    names = [tensor.name for tensor in candidate.sequences[0][0].inputs]
    places = counterpart_places(names, [spec.name for spec in specs])
    if places is None:
        return candidate

    def transposed(inputs: list[Tensor]) -> list[Tensor]:
        return [in_layout(tensor, specs[place].shape, blobs) for tensor, place in zip(inputs, places, strict=True)]

    sequences = [[Step(inputs=transposed(step.inputs)) for step in steps] for steps in candidate.sequences]
    other_inputs = list(map(transposed, candidate.other_inputs))
    return candidate.model_copy(update={"sequences": sequences, "other_inputs": other_inputs})


def _workload(candidate: Workload, baseline: Inspected, sequences: Sequence[Sequence[Step]]) -> Workload:
    """Copies the candidate's workload for another file, without the checks of its outputs."""
    workload = candidate.model_copy(update={"file": baseline.file})
    workload.sequences = [[_inputs_only(step) for step in steps] for steps in sequences]
    workload.dimensions = fixed_sizes(baseline.inputs, workload.steps(), workload.carry.values())
    workload.reference = workload.evaluator = None
    workload.accuracy_enforced = workload.measures_noise = False
    return workload


def _inputs_only(step: Step) -> Step:
    """Drops each `source` too, because the baseline did not decode that photo or sound in its own way."""
    return Step(inputs=[tensor.model_copy(update={"source": None}) for tensor in step.inputs])
