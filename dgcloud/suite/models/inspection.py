"""The first look at a model: its files are copied, and its runtime says what it takes."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path

from dgcloud.errors import UsageError
from dgcloud.host.engines import install_hint, is_installed
from dgcloud.host.engines.onnx_domains import DECODERS
from dgcloud.host.errors import ModelError
from dgcloud.host.signature import Signature, TensorSpec
from dgcloud.progress import Progress
from dgcloud.runtimes import RUNTIMES
from dgcloud.schema.bundle import BlobStore
from dgcloud.schema.generation import Generation
from dgcloud.schema.workloads import ModelFile
from dgcloud.suite.config.data_tables import InputTable
from dgcloud.suite.config.paths import shown
from dgcloud.suite.config.tables import GenerateTable
from dgcloud.suite.data import binding, shapes
from dgcloud.suite.generation.layouts import DecoderFacts, Lengths
from dgcloud.suite.generation.lengths import lengths_of, shortened_defaults
from dgcloud.suite.generation.natural_text import NATURAL_TEXT
from dgcloud.suite.generation.tokenisers import Tokeniser
from dgcloud.suite.generation.tokens import may_stand_for
from dgcloud.suite.model import Model
from dgcloud.suite.models import java_limits, model_files, portability
from dgcloud.suite.models.builds import Builds, check_archive, lacking_host
from dgcloud.suite.models.formats import detect
from dgcloud.suite.models.formats.port import ModelFormat, Precision, if_readable
from dgcloud.suite.models.graphs.graph import Graph
from dgcloud.suite.models.graphs.input_ranges import Range, input_ranges
from dgcloud.suite.models.preflight import Preflight
from dgcloud.suite.models.signatures import with_chosen_signature
from dgcloud.suite.suite import Suite
from dgcloud.suite.sweeps import GENERATION_LENGTHS, with_lengths

_SHORTEST = Lengths(depth=0, prompt=2, new=2, chunk=None)


@dataclass(frozen=True)
class Files:
    """A model on disk, and how messages call it."""

    path: Path
    format: ModelFormat
    companions: dict[str, Path]
    label: str
    _stored: dict[Path, ModelFile] = field(default_factory=dict, compare=False)
    _graphs: dict[str | None, Graph | None] = field(default_factory=dict, compare=False)

    @property
    def size_bytes(self) -> int:
        return sum(file.stat().st_size for file in (self.path, *self.companions.values()))

    @cached_property
    def special_operators(self) -> frozenset[str]:
        """As `onnx_domains` names them."""
        return self.format.special_operators(self.path)

    def graph(self, method: str | None) -> Graph | None:
        if method not in self._graphs:
            self._graphs[method] = self.format.graph(self.path, self.companions, method)
        return self._graphs[method]

    def store(self, blobs: BlobStore) -> ModelFile:
        if blobs.folder not in self._stored:
            self._stored[blobs.folder] = model_files.store(self.path, self.format, self.companions, blobs)
        return self._stored[blobs.folder]


@dataclass(frozen=True)
class Inspected:
    model: Model
    file: ModelFile
    method: str | None
    inputs: Sequence[TensorSpec]
    outputs: Sequence[TensorSpec]
    unchecked: str | None = None
    """Why this computer could not open the model, so that `inputs` are only what the user wrote."""
    cpu_failure: str | None = None
    """As `Signature.cpu_failure`."""
    special_operators: frozenset[str] = frozenset()
    decoder: DecoderFacts | None = None
    """For a model that generates. `inputs` are then its encoder's."""
    tokeniser: Tokeniser | None = None
    positions: int | None = None
    """How many its default lengths had to fit: its own context, or the shortest in a comparison."""
    host_build: str | None = None
    """As in `Workload`."""
    input_ranges: Mapping[str, Range] = field(default_factory=dict)
    """What its quantisation states for its float inputs. Outside that range, values round to zero or saturate."""

    def layout(self, lengths: Lengths) -> Generation:
        """Says how a decoder takes its tokens and its cache. Raises `UsageError` if it cannot at these lengths."""
        facts, table = self.decoder, self.model.table.generate
        assert facts and table
        if table.head_size:
            facts = replace(facts, settings=replace(facts.settings, head_size=table.head_size))
        return self.model.format.layout(facts, lengths)

    def with_tokeniser_of(self, other: "Inspected | None") -> "Inspected":
        """Takes the tokeniser of another decoder of its vocabulary, so that both are fed the same tokens."""
        if not (self.decoder and other and other.tokeniser and may_stand_for(other.tokeniser, self.tokeniser)):
            return self
        with suppress(UsageError):  # Making the workload will say what is wrong with a layout.
            if self.layout(_SHORTEST).vocabulary == other.layout(_SHORTEST).vocabulary:
                return replace(self, tokeniser=other.tokeniser)
        return self


def files_of(model: Model) -> Files:
    path = model.table.file
    companions = model_files.companions(path, model.format, shown(path))
    if encoder := encoder_files(model):
        location = encoder_location(encoder.path)
        companions[location] = encoder.path
        companions |= {f"{location.rpartition('/')[0]}/{name}": file for name, file in encoder.companions.items()}
    return Files(path, model.format, companions, shown(path))


def encoder_location(encoder: Path) -> str:
    """Names the encoder's place.

    Among the decoder's companions, so that the two are packed, named and sized as one model.
    """
    return f"encoder/encoder{detect(encoder).suffix}"


def encoder_files(model: Model) -> Files | None:
    path = model.table.encoder
    if not path:
        return None
    label = f"{model.entry.where('generate', 'encoder')}: {shown(path)}"
    file_format = detect(path, label)
    if not (model.format.takes_encoder and model.runtime in file_format.readers):
        raise UsageError(f"{label}: an encoder and its decoder must both be ONNX models.", "Export both with Optimum.")
    return Files(path, file_format, model_files.companions(path, file_format, label), label)


@dataclass(frozen=True)
class Inspector:
    suite: Suite
    preflight: Preflight
    progress: Progress
    for_phones: bool
    _files: dict[tuple[Path, Path | None], Files] = field(default_factory=dict)
    _precisions: dict[Path, Precision] = field(default_factory=dict)
    _tokenisers: dict[Path, Tokeniser | None] = field(default_factory=dict)
    _builds: Builds = field(default_factory=Builds)

    def files_of(self, model: Model) -> Files:
        """Entries and sizes that share a file have it read and copied once."""
        paths = model.table.file, model.table.encoder
        if paths not in self._files:
            self._files[paths] = files_of(model)
        return self._files[paths]

    def precision_of(self, model: Model) -> Precision:
        if model.table.file not in self._precisions:
            self._precisions[model.table.file] = model.format.precision(model.table.file)
        return self._precisions[model.table.file]

    def tokeniser_of(self, model: Model) -> Tokeniser | None:
        """Finds a decoder's own tokeniser. One that is damaged stops only a prompt of text."""
        path, generate = model.table.file, model.table.generate
        if path not in self._tokenisers:
            try:
                self._tokenisers[path] = self._engines_tokeniser(model) or model.format.tokeniser(path)
            except UsageError as error:
                if isinstance(error, ModelError) or (generate and isinstance(generate.prompt, str)):
                    raise
                self.progress.warning(f"{model.plain_name} cannot use dgcloud's English text: {error.cause}")
                return None
        return self._tokenisers[path]

    def _engines_tokeniser(self, model: Model) -> Tokeniser | None:
        files = self.files_of(model)
        build = self._builds.on_host(model) if model.format.holds_tokeniser(files.path) else None
        if build is None:
            return None
        tokeniser = partial(self.preflight.tokenise, model.runtime, build, [files.path, *files.companions.values()])
        try:
            tokeniser(NATURAL_TEXT)
        except ModelError as error:
            if self.excuses(model, error):
                return None
            raise
        return tokeniser

    def warn_untried(self, name: str, cause: str) -> None:
        self.progress.warning(f"{name} is sent to the phones without a trial run here: {cause}")

    def inspect(self, model: Model, blobs: BlobStore, beside: Inspected | None = None) -> Inspected:
        """Opens a model on this computer. A decoder may borrow the tokeniser of the model that it runs `beside`."""
        table, own = model.table, self.files_of(model)
        if warning := model.format.warning(own.path, own.label):
            self.progress.warning(warning)
        method = table.entry_point
        has_entry_points = RUNTIMES[model.runtime].entry_point_key is not None
        if not has_entry_points and method not in (None, "forward"):
            raise UsageError(
                f"{model.entry.where('method')}: {model.runtime} has no methods or signatures.", "Remove it."
            )
        self.check_portable(model, own)
        file = own.store(blobs)
        inspected = Inspected(model, file, method if has_entry_points else None, [], [])
        inspected = replace(inspected, special_operators=own.special_operators)
        if RUNTIMES[model.runtime].needs_builds:
            inspected = self._with_builds(inspected, own.label)
        if table.generate:
            return self._generating(inspected, own, blobs, beside)
        if not is_installed(model.runtime):
            return self._unchecked(
                inspected, f"the {model.runtime} runtime is not installed", install_hint(model.runtime)
            )
        try:
            describe = partial(self.preflight.describe, model.runtime, own.path, file)
            if RUNTIMES[model.runtime].entry_point_key == "signature":
                model = with_chosen_signature(model, self.suite.shapes, describe, self.progress)
                inspected = replace(inspected, model=model, method=model.table.entry_point)
            signature = describe(inspected.method)
            if self._must_generate(model, signature):
                self.progress.notice(f"{model.plain_name} is a decoder, so it generates. `generate` sets the lengths.")
                generate = with_lengths(GenerateTable(), model.sizes, model.entry)
                inspected = replace(inspected, model=model.with_keys(generate=generate))
                return self._generating(inspected, own, blobs, beside)
            inspected = replace(
                inspected, inputs=signature.inputs, outputs=signature.outputs, cpu_failure=signature.cpu_failure
            )
        except ModelError as error:
            # Only the runtime can tell which input takes a file's bytes, and the extensions are quick to install.
            must_open = own.special_operators & DECODERS and table.preflight
            if must_open or not self.excuses(model, error):
                raise UsageError(f"{own.label}: {error.cause}", error.remedy) from error
            return self._unchecked(inspected, error.cause.rstrip("."), "")
        _check_types(inspected)
        if self.for_phones:
            java_limits.check_tensors(model, signature, own.label)
        return replace(inspected, input_ranges=self.input_ranges_of(model, inspected.method))

    def _with_builds(self, inspected: Inspected, label: str) -> Inspected:
        model = inspected.model
        if self.for_phones:
            check_archive(model, label)
        if build := self._builds.on_host(model):
            return replace(inspected, host_build=build)
        lack = lacking_host(model, label)
        if not self.for_phones or model.table.asks_for_host:
            raise lack
        self.progress.warning(
            f"{lack.cause} It is sent to the phones without a trial run here, and their tokens are not checked."
        )
        return replace(inspected, unchecked=lack.cause)

    def input_ranges_of(self, model: Model, method: str | None) -> dict[str, Range]:
        graph = self.files_of(model).graph(method)
        if graph is None:
            return {}
        return if_readable(lambda: input_ranges(graph)) or {}

    def excuses(self, model: Model, error: ModelError) -> bool:
        """Whether the phones may run what this computer could not."""
        settings = model.library.settings
        own_build = bool(settings.aar or settings.archive or settings.libraries)
        return self.for_phones and (
            error.host_only or not model.table.preflight or (error.unknown_operator and own_build)
        )

    def check_portable(self, model: Model, files: Files) -> None:
        """Refuses a model whose file or encoder the phones could not load."""
        self._check_portable_file(model, files)
        if encoder := encoder_files(model):
            self._check_portable_file(model, encoder)

    def _check_portable_file(self, model: Model, files: Files) -> None:
        settings = model.library.settings
        is_checked = self.for_phones and model.table.preflight
        operators = files.special_operators
        portability.check_x86_operators(files.label, operators, settings, self.progress, refuse_arm=is_checked)
        if is_checked:
            portability.check_extensions(files.label, operators, settings)
        if self.for_phones:
            oldest = files.format.oldest_library(files.path, model.runtime)
            portability.check_release(files.label, oldest, model.library, self.progress)
            files.format.check_for_phones(files.companions.keys(), files.label)
            java_limits.check_file(model, files.size_bytes, files.label)

    def _must_generate(self, model: Model, signature: Signature) -> bool:
        """Whether a model generates even without a `generate` table.

        With no size given for its open inputs, a decoder cannot be run in any other way.
        """
        is_described = model.table.all_inputs() or model.table.all_outputs() or self.suite.shapes
        is_swept = not set(model.sizes) <= set(GENERATION_LENGTHS)
        is_open = any(shapes.closed(shapes.with_batch_of_one(spec.shape or [])) is None for spec in signature.inputs)
        return is_open and not (is_described or is_swept) and model.format.is_decoder(model.table.file, signature)

    def _generating(self, inspected: Inspected, own: Files, blobs: BlobStore, beside: Inspected | None) -> Inspected:
        model = inspected.model
        if not is_installed(model.runtime):
            raise UsageError(
                f"{own.label} cannot generate until its layout has been read.", install_hint(model.runtime)
            )
        describe = partial(self.preflight.describe, model.runtime, own.path, inspected.file)
        try:
            facts = model.format.decoder_facts(own.path, inspected.method, describe, own.graph)
            if encoder := encoder_files(model):
                signature = self.preflight.describe(model.runtime, encoder.path, encoder.store(blobs), None)
                facts = replace(facts, encoder=signature)
            inspected = replace(inspected, decoder=facts, tokeniser=self.tokeniser_of(model)).with_tokeniser_of(beside)
            rivals_positions = beside.positions if beside and self.suite.purpose.ranks_sides else None
            inspected = replace(inspected, positions=min(filter(None, (facts.context, rivals_positions)), default=None))
            model = self._within_context(inspected)
        except (ModelError, UsageError) as error:
            raise UsageError(f"{own.label} cannot generate: {error.cause}", error.remedy) from error
        return replace(inspected, model=model, inputs=facts.encoder.inputs if facts.encoder else [])

    def _within_context(self, inspected: Inspected) -> Model:
        model, context, tokeniser = inspected.model, inspected.positions, inspected.tokeniser
        table = model.table.generate
        assert table and inspected.decoder
        shortened = shortened_defaults(table, context, tokeniser)
        if not shortened:
            return model
        needed = lengths_of(table, tokeniser).total
        whose = "the model" if context == inspected.decoder.context else "another side"
        lowered = " and ".join(f"`{key}` to {length}" for key, length in shortened.items())
        self.progress.notice(
            f"{model.plain_name}: with the default lengths, a generation needs {needed:,} positions, "
            f"and {whose} has {context:,}. So dgcloud lowers {lowered}."
        )
        return model.with_keys(generate=table.model_copy(update=shortened))

    def _unchecked(self, inspected: Inspected, reason: str, hint: str) -> Inspected:
        model, table = inspected.model, inspected.model.table
        if not self.for_phones:
            raise UsageError(f"{shown(table.file)} cannot run on this computer: {reason}.", hint)
        if not inspected.inputs:
            inputs = dict(table.all_inputs()) or {flag.name: InputTable() for flag in self.suite.shapes}
            if not inputs and "inputs" not in table.model_fields_set:
                raise UsageError(
                    f"{shown(table.file)}: its inputs cannot be read on this computer: {reason}.",
                    "Spell out every input, in the model's order: --shape NAME=1,3,224,224:float32, or "
                    f'inputs.NAME = {{ dtype = "float32", shape = [1, 3, 224, 224] }} in dgcloud.toml.\n{hint}'.strip(),
                )
            inspected = replace(inspected, inputs=binding.assumed(inputs, "input"))
        self.warn_untried(model.plain_name, f"{reason}.")
        return replace(inspected, unchecked=reason)


def _check_types(inspected: Inspected) -> None:
    """Refuses inputs of a type that dgcloud cannot make.

    Only TorchScript leaves a tensor's type unstated; elsewhere no type means one that a plan cannot hold.
    """
    if RUNTIMES[inspected.model.runtime].states_types:
        for spec in inspected.inputs:
            if spec.dtype is None and not spec.optional:
                raise UsageError(
                    f"{shown(inspected.model.table.file)}: the input '{spec.name}' is of a type that dgcloud "
                    "cannot make, such as a sequence, a map or complex numbers.",
                    "Export the model with plain tensor inputs.",
                )
