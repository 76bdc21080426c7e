"""Writes a first dgcloud.toml, from models or from another tool's configuration."""

from collections.abc import Sequence, Set
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from dgcloud import atomic
from dgcloud.errors import UsageError, did_you_mean
from dgcloud.farms.registry import FARMS
from dgcloud.host.engines import install_hint, is_installed
from dgcloud.host.errors import MissingMethod, ModelError
from dgcloud.host.process.probe import Probe
from dgcloud.host.signature import Signature, TensorSpec
from dgcloud.progress import Progress
from dgcloud.runtimes import RUNTIMES
from dgcloud.suite.config import depthgauger
from dgcloud.suite.config.paths import locate, shown
from dgcloud.suite.config.places import ConfigText, Place
from dgcloud.suite.config.reading import FILE_NAME, Entry, default_names, from_toml
from dgcloud.suite.config.tables import GenerateTable
from dgcloud.suite.config.validation import spelled
from dgcloud.suite.data import binding, media, shapes, values
from dgcloud.suite.data.inputs import sample_table, usual_constant
from dgcloud.suite.data.shapes import ShapeFlag
from dgcloud.suite.generation import layouts
from dgcloud.suite.generation.encoders import usual_encoder_name
from dgcloud.suite.init import mlts
from dgcloud.suite.init.toml_text import Draft, config_text
from dgcloud.suite.models import model_files
from dgcloud.suite.models.formats import detect
from dgcloud.suite.models.signatures import with_settled_signature

_ENCODED_PROMPT_TOKENS = 4
"""A decoder with an encoder starts from a few control tokens."""


@dataclass(frozen=True)
class WrittenConfig:
    path: Path
    farm: str
    models: list[str]


def write_config(
    cwd: Path,
    models: Sequence[Path],
    *,
    farm: str,
    source: Path | None,
    shape_flags: Sequence[str],
    force: bool,
    progress: Progress,
) -> WrittenConfig:
    """Nothing is written unless all of it is valid."""
    path = cwd / FILE_NAME
    if path.exists() and not force:
        raise UsageError(f"{shown(path)} already exists.", "Edit it, or pass --force to replace it.")
    known_farm = spelled(farm, FARMS)
    if known_farm is None:
        raise UsageError(f"--farm: there is no farm '{farm}'.", did_you_mean(farm, FARMS))
    flags = [shapes.parse_shape_flag(flag) for flag in shape_flags]
    if source and flags:
        raise UsageError("--from takes the shapes from its file.", "Leave out --shape.")
    files = list(dict.fromkeys(locate(str(model), cwd) for model in models))
    with Probe([]) as probe:
        reader = _Reader(probe, progress)
        if source:
            other_config = locate(str(source), cwd)
            drafts = _converted(other_config, files, reader)
        else:
            drafts = _from_models(files, flags, reader)
    text = config_text(drafts, known_farm, cwd)
    config = from_toml(Place(ConfigText(path, text)))
    for entry, draft in zip(config.entries, drafts, strict=True):
        for warning in draft.warnings:
            progress.warning(f"{entry.name}: {warning}.")
    atomic.write(path, text)
    return WrittenConfig(path, known_farm, [entry.name for entry in config.entries])


@dataclass(frozen=True)
class _Reader:
    probe: Probe
    progress: Progress

    def signature(self, file: Path, *, may_be_absent: bool = False) -> Signature | None:
        """None, with a warning, for a model that may be sound but cannot be opened here."""
        if may_be_absent and not file.exists():
            self.progress.warning(f"{shown(file)} does not exist; put it there, or correct its `file`.")
            return None
        file_format = detect(file)
        model_files.companions(file, file_format, shown(file))
        runtime = file_format.readers[0]
        if not is_installed(runtime):
            self.progress.warning(f"The inputs of {shown(file)} need {runtime} to be read. {install_hint(runtime)}")
            return None
        try:
            return self.probe.describe(runtime, file, None)
        except ModelError as error:
            # `forward` may be what is missing, and the user can name another method in the file.
            if not (error.host_only or error.unknown_operator or isinstance(error, MissingMethod)):
                raise UsageError(f"{shown(file)}: {error.cause}", error.remedy) from error
            self.progress.warning(f"{shown(file)}: {error.cause} {error.remedy}")
            return None

    def defaults_to_xnnpack(self, file: Path, signature: Signature | None) -> bool:
        """TFLite does, in an app. But a scenario that asks for it fails the gate where it takes no node."""
        runtime = detect(file).readers[0]
        if not RUNTIMES[runtime].has_optional_xnnpack:
            return False
        if signature is None or signature.cpu_failure:
            return True
        inputs = [replace(spec, shape=[*shapes.example(spec.shape)]) for spec in signature.inputs]
        return self.probe.xnnpack_takes(runtime, file, inputs)


def _from_models(files: Sequence[Path], flags: Sequence[ShapeFlag], reader: _Reader) -> list[Draft]:
    signatures = [reader.signature(file) for file in files]
    # For a model that cannot be read here, --shape is all that is known of its inputs.
    flagged = [TensorSpec(flag.name, None, None) for flag in flags]
    inputs = [signature.inputs if signature else flagged for signature in signatures]
    binding.check_flags(flags, inputs)
    drafts = []
    for file, name, signature, specs in zip(files, default_names(files), signatures, inputs, strict=True):
        scenario = "xnnpack_1thread" if reader.defaults_to_xnnpack(file, signature) else "cpu_1thread"
        draft = Draft({"name": name, "file": file, "scenarios": [scenario]})
        runtime = detect(file).readers[0]
        draft.notes["scenarios"] = "also " + ", ".join(RUNTIMES[runtime].suggested_scenarios)
        if signature is None and not specs:
            specs = [TensorSpec("NAME", None, None)]  # A placeholder, for the user to fill in.
        if signature and not flags and (generating := _generating(file, signature, reader)):
            draft.keys["generate"], encoder_inputs = generating
            draft.notes["generate"] = "or prompt = [token ids]; also depth"
            _add_inputs(draft, encoder_inputs, flags, operators=set())
            drafts.append(draft)
            continue
        _add_inputs(draft, specs, flags, detect(file).special_operators(file))
        key = RUNTIMES[runtime].entry_point_key
        if key and signature and len(signature.methods) > 1:
            draft.commented[key] = signature.method or signature.methods[0]
            draft.notes[key] = f"one of {', '.join(signature.methods)}; each has its own inputs"
        drafts.append(draft)
    return drafts


def _generating(file: Path, signature: Signature, reader: _Reader) -> tuple[dict[str, object], list[TensorSpec]] | None:
    """For a decoder: its `generate` table, and its encoder's inputs."""
    defaults = GenerateTable()
    table: dict[str, object] = {"prompt_tokens": defaults.prompt_tokens, "new_tokens": defaults.new_tokens}
    if layouts.litert_methods(signature.methods):
        context = layouts.litert_context(reader.probe.describe("litert", file, layouts.DECODE_SIGNATURE))
        if context and context < 2 * defaults.prompt_tokens:
            table = {"prompt_tokens": max(1, context // 2), "new_tokens": max(2, context // 4)}
        return table, []
    if not layouts.is_onnx_decoder(signature):
        return None
    if all(spec.name != "encoder_hidden_states" for spec in signature.inputs):
        return table, []
    encoder = file.with_name(usual_encoder_name(file.name))
    if encoder == file or not encoder.is_file():
        encoder = file.with_name("encoder_model.onnx")
    described = reader.signature(encoder, may_be_absent=True)
    return table | {"prompt_tokens": _ENCODED_PROMPT_TOKENS, "encoder": encoder}, described.inputs if described else []


def _add_inputs(draft: Draft, specs: Sequence[TensorSpec], flags: Sequence[ShapeFlag], operators: Set[str]) -> None:
    chosen = [binding.flag_for(flags, position, specs) for position in range(len(specs))]
    sizes = binding.flagged_sizes(flags, specs)
    guessed, to_fill_in = [], []
    for spec, flag in zip(specs, chosen, strict=True):
        pattern: shapes.Pattern | None = spec.shape
        if flag:
            pattern = flag.shape
        elif pattern:
            pattern = shapes.with_sizes(pattern, sizes)
        dtype = spec.dtype or (flag and flag.dtype) or "float32"
        key = f"inputs.{spec.name}"
        if spec.exported_value is not None:  # It needs no line, and takes no other value.
            continue
        if example := media.example_file(operators, spec):
            draft.commented.setdefault("inputs", {})[spec.name] = {"file": example}
            draft.notes[key] = "the model decodes a file: name a real one"
            to_fill_in.append(f"'{spec.name}'")
            continue
        if spec.scalar or spec.optional or pattern is None:
            table = sample_table(spec.dtype, pattern, scalar=spec.scalar)
            if not spec.scalar:
                table = {"dtype": dtype} | table
            draft.commented.setdefault("inputs", {})[spec.name] = table
            if spec.optional:
                draft.notes[key] = "optional"
            else:
                draft.notes[key] = "the model does not say: fill this in"
                to_fill_in.append(f"'{spec.name}'")
            continue
        table = {"dtype": dtype, "shape": shapes.example(pattern), "constant": usual_constant(spec.name, dtype)}
        draft.keys.setdefault("inputs", {})[spec.name] = table
        remarks = []
        if spec.shape and shapes.closed(spec.shape) is None:
            remarks.append(f"the model takes {shapes.written(spec.shape)}")
        if table["constant"] is None and dtype != "string":
            low, high = values.default_range(dtype)
            remarks.append(f"random, from {low} to {high}")
        draft.notes[key] = "; ".join(remarks)
        if shapes.closed(shapes.with_batch_of_one(pattern)) is None:
            guessed.append(f"'{spec.name}' {table['shape']}")
    if guessed:
        draft.warnings.append(f"open sizes are guessed, so set your own: {', '.join(guessed)}")
    if to_fill_in:
        draft.warnings.append(f"fill in the commented lines for its inputs {', '.join(to_fill_in)}")


def _converted(path: Path, files: Sequence[Path], reader: _Reader) -> list[Draft]:
    place = Place(ConfigText.read(path))
    if not place.source.is_json:
        raise UsageError(f"{place} is not JSON.", "--from takes a DepthGauger config or an MLTS model list.")
    data = place.source.parse()
    if not depthgauger.is_mlts_list(data):
        entry = depthgauger.convert(data, place)
        return [_from_depthgauger(entry, file, reader) for file in files or [entry.table.file]]
    if files:
        raise UsageError(f"{place} is an MLTS model list, which names its own models.", "Leave out MODEL.")
    return mlts.convert(data, place, partial(reader.signature, may_be_absent=True))


def _from_depthgauger(entry: Entry, file: Path, reader: _Reader) -> Draft:
    table = entry.table
    if entry.tentative_signature or not file.exists():
        signature = reader.signature(file, may_be_absent=True)
        methods = signature.methods if signature else []
        describe = partial(reader.probe.describe, "litert", file)
        table = with_settled_signature(entry, methods, describe)
    other_keys = table.model_dump(exclude={"file"}, exclude_none=True, exclude_unset=True)
    return Draft({"file": file} | other_keys)
