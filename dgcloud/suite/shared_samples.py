"""Gives a baseline the candidate's samples, so that a change of inputs neither hides a slow-down nor looks like one."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from dgcloud.host.errors import ModelError
from dgcloud.schema.contrast import SharedInputs
from dgcloud.schema.stored_tensors import Tensor
from dgcloud.schema.workloads import Step, Walk, Workload
from dgcloud.suite import input_sizes
from dgcloud.suite.config.data_tables import PHOTO_KEYS, SOUND_KEYS
from dgcloud.suite.config.tables import ModelTable
from dgcloud.suite.conversions import Conversion
from dgcloud.suite.data import shapes
from dgcloud.suite.data.other_inputs import is_argument
from dgcloud.suite.data.tensors import Tensors
from dgcloud.suite.matching import in_order_of
from dgcloud.suite.models.preflight import Preflight
from dgcloud.suite.workloads import Prepared


@dataclass(frozen=True)
class SharedSamples:
    """A baseline's workloads beside one candidate."""

    timed: Workload
    shared: Workload | None
    """That on which the outputs are compared. None if it cannot take the candidate's samples."""
    inputs: SharedInputs = "same"
    does_less_work: bool = False
    """With `inputs`, as in `Contrast`."""


class SampleSharer:
    """With `is_same_model`, the two differ in nothing but their inputs."""

    def __init__(
        self, baseline: Prepared, candidate: Prepared, preflight: Preflight, tensors: Tensors, *, is_same_model: bool
    ) -> None:
        self._baseline, self._candidate, self._is_same_model = baseline, candidate, is_same_model
        self._preflight, self._tensors = preflight, tensors
        self._own = baseline.workload
        self._is_same_file = self._own.file == candidate.workload.file
        self._is_prepared_alike = _preparation(baseline.model.table) == _preparation(candidate.model.table)
        self._own_samples: dict[object, Tensor] = {}
        self.add_own_samples(self._own.steps())

    def add_own_samples(self, steps: Sequence[Step]) -> None:
        """Keeps the photos and sounds among them, as the baseline prepares each."""
        tensors = [tensor for step in steps for tensor in step.inputs if tensor.source]
        self._own_samples = {(tensor.name, tensor.source): tensor for tensor in tensors} | self._own_samples

    @property
    def lacks_own_samples(self) -> bool:
        """Whether the baseline would be given a sample in the candidate's way, though it has another of its own."""
        if self._is_prepared_alike or not self._own_samples:
            return False
        known = {tensor.source for tensor in self._own_samples.values()}
        sources = {tensor.source for step in self._candidate.workload.steps() for tensor in step.inputs}
        return not sources - {None} <= known

    def share(self, convert: Conversion) -> SharedSamples:
        own, candidate = self._own, self._candidate.workload
        if len(_first(own)) != len(_first(candidate)):
            return SharedSamples(own, None, does_less_work=self._resizing(candidate).shrank)
        sequences = [[Step(inputs=convert(step.inputs)) for step in steps] for steps in candidate.sequences]
        other_inputs = list(map(convert, candidate.other_inputs))
        offered = own.model_copy(update={"sequences": sequences, "walk": candidate.walk, "other_inputs": other_inputs})
        arguments = self._changed_arguments(offered)
        kept = [name for name, is_smaller in arguments.items() if self._is_same_model or not is_smaller]
        timed = self._if_taken(self._with_own(offered, kept, resized_too=False))
        shared, inputs = self._for_outputs(offered, kept)

        resizing = self._resizing(offered)
        if timed is None or resizing.grew or (resizing.only_shrank and self._is_same_model):
            is_less = resizing.shrank or any(arguments.values())
            return SharedSamples(own, shared, inputs, does_less_work=is_less and not self._is_same_model)
        return SharedSamples(timed, shared, inputs)

    def _for_outputs(self, offered: Workload, kept: Collection[str]) -> tuple[Workload | None, SharedInputs]:
        own = self._own
        if self.lacks_own_samples:
            return None, "other"
        # An argument such as a number of steps is part of what a branch changes, and no sample.
        has_samples = len(own.arguments) < len(_first(own))
        kept = [name for name in kept if name in own.arguments and has_samples]
        is_prepared_alike = self._is_prepared_alike
        shared = self._if_taken(self._with_own(offered, kept, resized_too=not is_prepared_alike))
        shared = shared or self._if_taken(self._with_own(offered, kept, resized_too=True))
        if shared is None:
            return None, "other"
        if self._is_same_file and not is_prepared_alike and _contents(shared) != _contents(offered):
            return shared, "prepared"
        if kept or _shapes(shared) != _shapes(offered):
            return shared, "other"
        return shared, "same" if _contents(shared) == _contents(offered) else "prepared"

    def _resizing(self, after: Workload) -> input_sizes.Resizing:
        is_new_data = input_sizes.is_new_data(self._baseline.model.table, self._candidate.model.table)
        steps = [[step.inputs for step in workload.steps()] for workload in (self._own, after)]
        return input_sizes.of_steps(*steps, is_new_data=is_new_data)

    def _changed_arguments(self, offered: Workload) -> dict[str, bool]:
        """Names each small input that both sides set, and set differently, with whether no value of it rose."""
        own, theirs = _first(self._own), _first(offered)
        names_there = in_order_of(own, _first(self._candidate.workload))
        changed = {}
        for was, now, there in zip(own, theirs, names_there, strict=True):
            is_random = was.name in self._baseline.random_inputs or there.name in self._candidate.random_inputs
            is_steady = _is_steady(was, self._own) and _is_steady(now, offered)
            if is_argument(was) and was.shape == now.shape and was.blob != now.blob and is_steady and not is_random:
                before, after = self._tensors.array(was), self._tensors.array(now)
                changed[was.name] = "string" not in (was.dtype, now.dtype) and bool(np.all(after <= before))
        return changed

    def _with_own(self, offered: Workload, arguments: Collection[str], *, resized_too: bool) -> Workload:
        """Puts back the baseline's own `arguments`, and its own way of preparing each photo or sound that both have."""
        prepared = self._own_samples
        kept = {tensor.name: tensor for tensor in _first(self._own) if tensor.name in arguments}

        def for_baseline(tensor: Tensor) -> Tensor:
            own = prepared.get((tensor.name, tensor.source), tensor)
            return kept.get(tensor.name, own if resized_too or own.shape == tensor.shape else tensor)

        sequences = [[Step(inputs=list(map(for_baseline, step.inputs))) for step in each] for each in offered.sequences]
        other_inputs = [[kept.get(tensor.name, tensor) for tensor in inputs] for inputs in offered.other_inputs]
        if prepared and sequences[0][0].inputs == _first(self._own):  # Variations have the shapes of the first step.
            other_inputs = self._own.other_inputs
        return offered.model_copy(update={"sequences": sequences, "other_inputs": other_inputs})

    def _if_taken(self, workload: Workload) -> Workload | None:
        inspected = self._baseline.inspected
        if _types(workload) <= _types(self._own):
            return workload
        if self._is_same_file and _first(workload) == _first(self._candidate.workload):
            return workload
        specs = {spec.name: spec for spec in inspected.inputs}
        fits = all(
            specs[tensor.name].dtype in (None, tensor.dtype) and shapes.fits(tensor.shape, specs[tensor.name].shape)
            for step in workload.steps()
            for tensor in step.inputs
        )
        if inspected.unchecked or not fits:
            return None
        first_step = workload.model_copy(update={"sequences": [workload.sequences[0][:1]], "dimensions": {}})
        first_step.walk = Walk()
        try:
            self._preflight.try_workload(inspected.model.runtime, first_step, self._tensors.blobs)
        except ModelError:  # An open dimension is no promise that every size works.
            return None
        return workload


def _first(workload: Workload) -> list[Tensor]:
    return workload.sequences[0][0].inputs


def _is_steady(tensor: Tensor, workload: Workload) -> bool:
    return all(tensor in step.inputs for step in workload.steps())


def _shapes(workload: Workload) -> list[list[int]]:
    return [tensor.shape for step in workload.steps() for tensor in step.inputs]


def _contents(workload: Workload) -> list[str]:
    return [tensor.blob.sha256 for step in workload.steps() for tensor in step.inputs]


def _types(workload: Workload) -> set[object]:
    return {
        (tensor.name, tensor.dtype, tuple(tensor.shape), tensor.scalar)
        for step in workload.steps()
        for tensor in step.inputs
    }


def _preparation(table: ModelTable) -> set[str]:
    """Stands for how its photos and sound become tensors, apart from their size."""
    keys = set(PHOTO_KEYS | SOUND_KEYS)
    return {given.model_dump_json(include=keys) for _, given in table.all_inputs() if given.file}
