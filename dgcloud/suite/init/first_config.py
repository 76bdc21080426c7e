"""Writes a first dgcloud.toml, from models or from another tool's configuration."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from dgcloud import atomic
from dgcloud.errors import UsageError, did_you_mean
from dgcloud.farms.registry import FARMS
from dgcloud.progress import Progress
from dgcloud.scratch import scratch_folder
from dgcloud.suite.addresses.address import is_address
from dgcloud.suite.addresses.fetching import Fetcher
from dgcloud.suite.config import depthgauger
from dgcloud.suite.config.paths import FILE_NAME, locate, shown
from dgcloud.suite.config.places import ConfigText, Place
from dgcloud.suite.config.reading import Entry, default_names, from_toml
from dgcloud.suite.config.validation import spelled
from dgcloud.suite.data import binding, shapes
from dgcloud.suite.data.shapes import ShapeFlag
from dgcloud.suite.init import mlts
from dgcloud.suite.init.addresses import FetchedModel
from dgcloud.suite.init.drafts import drafts_for, input_specs
from dgcloud.suite.init.reader import ModelReader
from dgcloud.suite.init.toml_text import Draft, config_text
from dgcloud.suite.init.trying import DraftRunner
from dgcloud.suite.models.preflight import Preflight
from dgcloud.suite.models.signatures import with_settled_signature


@dataclass(frozen=True)
class WrittenConfig:
    path: Path
    farm: str
    models: list[str]


def write_config(
    cwd: Path,
    models: Sequence[Path | str],
    *,
    farm: str,
    source: Path | None,
    shape_flags: Sequence[str],
    force: bool,
    progress: Progress,
) -> WrittenConfig:
    """Tries each model on this computer, and writes the file. Nothing is written unless all of it is valid."""
    path = cwd / FILE_NAME
    if path.exists() and not force:
        raise UsageError(f"{shown(path)} already exists.", "Edit it, or pass --force to replace it.")
    known_farm = spelled(farm, FARMS)
    if known_farm is None:
        raise UsageError(f"--farm: there is no farm '{farm}'.", did_you_mean(farm, FARMS))
    flags = [shapes.parse_shape_flag(flag) for flag in shape_flags]
    if source and flags:
        raise UsageError("--from takes the shapes from its file.", "Leave out --shape.")
    fetcher = Fetcher(progress)
    fetched = {model: FetchedModel.at(str(model), fetcher) for model in models if is_address(model) and not source}
    located = [fetched[each].file if each in fetched else locate(str(each), cwd) for each in models]
    files = list(dict.fromkeys(located))
    with Preflight([]) as preflight, scratch_folder() as scratch:
        reader = ModelReader(preflight.probe(), progress)
        choices: list[Iterable[Draft]]
        if source:
            choices = [[draft] for draft in _converted(locate(str(source), cwd), files, reader)]
        else:
            choices = _from_models(files, flags, reader)
            for model in {each.file: each for each in fetched.values()}.values():
                place = files.index(model.file)
                choices[place] = model.named_in(choices[place])
        drafts = list(map(DraftRunner(path, preflight, scratch, progress).first_that_runs, choices))
    text = config_text(drafts, known_farm, cwd)
    config = from_toml(Place(ConfigText(path, text)))
    for entry, draft in zip(config.entries, drafts, strict=True):
        for warning in draft.warnings:
            progress.warning(f"{entry.name}: {warning}.")
    atomic.write(path, text)
    return WrittenConfig(path, known_farm, [entry.name for entry in config.entries])


def _from_models(files: Sequence[Path], flags: Sequence[ShapeFlag], reader: ModelReader) -> list[Iterable[Draft]]:
    """Returns each model's drafts."""
    signatures = [reader.signature(file) for file in files]
    binding.check_flags(flags, [input_specs(signature, flags) for signature in signatures])
    models = zip(files, default_names(files), signatures, strict=True)
    return [drafts_for(file, name, signature, flags, reader) for file, name, signature in models]


def _converted(path: Path, files: Sequence[Path], reader: ModelReader) -> list[Draft]:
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


def _from_depthgauger(entry: Entry, file: Path, reader: ModelReader) -> Draft:
    table = entry.table
    if entry.tentative_signature or not file.exists():
        signature = reader.signature(file, may_be_absent=True)
        methods = signature.methods if signature else []
        describe = partial(reader.probe.describe, "litert", file)
        table = with_settled_signature(entry, methods, describe)
    other_keys = table.model_dump(exclude={"file"}, exclude_none=True, exclude_unset=True)
    return Draft({"file": file} | other_keys, is_unfinished=not file.exists())
