"""What each step's outputs are compared with: golden values, or the host's own."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from dgcloud.errors import UsageError
from dgcloud.host.signature import TensorSpec
from dgcloud.schema.stored_tensors import Tensor
from dgcloud.schema.workloads import Expected
from dgcloud.suite.config.data_tables import OutputTable, SequenceTable
from dgcloud.suite.config.places import Keys
from dgcloud.suite.data import binding, tolerances
from dgcloud.suite.data.tensors import Tensors
from dgcloud.suite.model import Model
from dgcloud.suite.models.formats.port import Precision

HostOutputs = Sequence[Sequence[Tensor | None]]
"""By step, then by position."""


def output_specs(stated: Sequence[TensorSpec], seen: Sequence[Tensor | None], *, one_step: bool) -> list[TensorSpec]:
    """The signature's outputs, completed from a step that was tried. With more steps, an open size may yet vary."""
    specs = list(stated)
    if seen and len(seen) != len(specs):
        specs = [TensorSpec(tensor.name if tensor else f"output_{at}", None, None) for at, tensor in enumerate(seen)]
    for position, tensor in enumerate(seen):
        if tensor:
            shape = specs[position].shape
            shape = [*tensor.shape] if one_step or shape is None else shape
            specs[position] = replace(specs[position], dtype=tensor.dtype, shape=shape)
    return specs


@dataclass(frozen=True)
class Outputs:
    model: Model
    specs: Sequence[TensorSpec]
    tensors: Tensors
    precision: Precision
    noise_rms: Mapping[int, float | None]
    """As `HostRun.noise_rms`."""

    def expected(self, sequence: SequenceTable, keys: Keys, count: int, host: HostOutputs) -> list[list[Expected]]:
        """Lists the expected outputs of each of `count` steps. `host` is empty where the host is no reference."""
        table, where, names = self.model.table, self.model.entry.where, [spec.name for spec in self.specs]
        common = binding.bind(table.outputs, names, "output", lambda key: where("outputs", key), self.model.runtime)
        own = binding.bind(
            sequence.outputs, names, "output", lambda key: where(*keys, "outputs", key), self.model.runtime
        )
        steps: list[list[Expected]] = [[] for _ in range(count)]
        for position, spec in enumerate(self.specs):
            key, shared = common.get(position, (spec.name, OutputTable()))
            key, output = own.get(position, (key, shared))
            written = tolerances.chosen(table, shared, output)
            if output.has_data:
                place = where(*(keys if position in own else ()), "outputs", key)
                output = output.model_copy(
                    update=shared.model_dump(include={"shape", "dtype"} - output.model_fields_set)
                )
                by_step = self._golden(spec, output, place, count, sequence.steps, stepped=position in own)
            elif host and self._wants_host(output) and self._keeps_its_shape(spec, position):
                by_step = self._tried(spec, position, host, required=output.has_tolerances)
            else:
                continue
            for step, expected in self._with_tolerances(by_step, position, written, golden=output.has_data):
                steps[step].append(expected)
        return steps

    def _with_tolerances(
        self, by_step: Mapping[int, Tensor], position: int, written: dict[str, float], *, golden: bool
    ) -> Iterator[tuple[int, Expected]]:
        if not by_step:
            return
        plain, half = tolerances.tolerances(
            written,
            next(iter(by_step.values())).dtype,
            map(self.tensors.array, by_step.values()),
            self.precision,
            golden=golden,
            noise_rms=self.noise_rms.get(position),
            zero_point=self.specs[position].zero_point,
        )
        for step, tensor in by_step.items():
            expected = Expected(tensor=tensor, position=position, tolerance=plain, fp16_tolerance=half)
            expected.fp16_written = tolerances.has_fp16(written)
            yield step, expected

    def _keeps_its_shape(self, spec: TensorSpec, position: int) -> bool:
        """Whether an output should have the same shape on a phone.

        A quantised detector may find one object more on a phone. A comparison that was asked for still stands.
        """
        if self.noise_rms.get(position, 0) is not None or self.model.table.asks_for_host:
            return True
        self.tensors.notice(
            f"{self.model.name}: rounding alone changes the shape of the output '{spec.name}', so it is not compared."
        )
        return False

    def _wants_host(self, output: OutputTable) -> bool:
        """Whether to compare an output with the host's.

        A comparison that is enforced covers only what the user asked for.
        """
        table = self.model.table
        if table.reference == "host" or output.has_tolerances:
            return True
        return not table.has_goldens and bool(table.has_tolerances or table.evaluator or not table.asks_for_host)

    def _golden(
        self, spec: TensorSpec, output: OutputTable, where: str, count: int, most: int | None, *, stepped: bool
    ) -> Mapping[int, Tensor]:
        goldens = self.tensors.given(
            binding.slot(spec, output, where), output, "sequence" if stepped else "single", most
        )
        if len(goldens) != count:
            raise UsageError(
                f"{where}: there are {count} steps, but golden values for {len(goldens)}.",
                "Give one tensor for every step, in the sequence's own `outputs`.",
            )
        return dict(enumerate(goldens))

    def _tried(self, spec: TensorSpec, position: int, host: HostOutputs, *, required: bool) -> Mapping[int, Tensor]:
        by_step = {
            step: tensor.model_copy(update={"name": spec.name})
            for step, outputs in enumerate(host)
            if position < len(outputs) and (tensor := outputs[position])
        }
        if len(by_step) < len(host):
            problem = f"on this computer the output '{spec.name}' is not a tensor, holds NaN, or varies between runs"
            if required:
                raise UsageError(
                    f"{self.model.entry.where('outputs', spec.name)}: {problem}, so it cannot be a reference.",
                    "Give it a golden `file`, or remove its tolerances.",
                )
            self.tensors.notice(f"{self.model.name}: {problem}, so it is not compared.")
        return by_step
