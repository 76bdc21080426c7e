"""A model's fingerprint: whether it computes the same, and is checked in the same way, as at another time.

Users commit fingerprints, so what goes into the digests is a stored format. A field at its default is left out, so
that adding a field alters none.
"""

import hashlib
import json
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from dgcloud.errors import UsageError
from dgcloud.hashing import sha256_of
from dgcloud.runtimes import RUNTIMES
from dgcloud.schema.base import Document
from dgcloud.schema.marks import CHECK, MODEL_FILE, NO_IDLE_DEFAULT, TEXT_FILE, WORK, Mark, mark_of
from dgcloud.schema.plan import Scenario
from dgcloud.suite.config.data_tables import TensorTable
from dgcloud.suite.config.paths import shown
from dgcloud.suite.config.places import Keys
from dgcloud.suite.config.reading import Config, Entry
from dgcloud.suite.config.tables import FeatureTable, ModelTable, ScenarioTable, plain_text
from dgcloud.suite.data import binding, tensor_files
from dgcloud.suite.data.labels import Labels
from dgcloud.suite.earlier import model_at
from dgcloud.suite.features.choosing import scenario_in
from dgcloud.suite.files import LFS_POINTER, require_ordinary_file
from dgcloud.suite.generation.tokenisers import tokeniser_file
from dgcloud.suite.loading import model_of
from dgcloud.suite.model import Model
from dgcloud.suite.models import model_files
from dgcloud.suite.models.commits import MAX_POINTER_BYTES
from dgcloud.suite.models.formats import detect
from dgcloud.suite.models.revisions import Revision
from dgcloud.suite.request import SuiteRequest

_DIGITS = 32
_LFS_HASH = re.compile(rb"^oid sha256:([0-9a-f]{64})\r?$", re.MULTILINE)
_EMPTY: tuple[object, ...] = ({}, [], None)

_Identify = Callable[[Path, FieldInfo, str], list[str]]
"""Gives what stands for a field's path in a digest. Its last argument is how an error names the field."""


class Fingerprint(Document):
    work: str
    """Stands for the model's files, its inputs, the settings that alter what is computed, its runtime and library."""
    checks: str
    """Stands for its golden outputs, tolerances, labels and evaluator."""
    scenarios: dict[str, str]
    """Stands for the settings of each scenario that it lists, by name."""


def plain_model(entry: Entry, config: Config, revision: Revision | None, marks: Collection[Mark]) -> Model:
    """An entry with no flag applied. With `revision`, the files that have one of `marks` are taken from there."""
    request = SuiteRequest(cwd=Path())
    if revision is None:
        return model_of(entry, config, request, None)
    if revision.model(entry.table.file) is None:
        raise UsageError(f"{shown(entry.table.file)} is not in git at {revision.ref}.", "Commit it.")
    return model_at(entry, config, request, None, revision, marks).model


def version_digest(entry: Entry, config: Config, revision: Revision | None = None) -> str:
    """Stands for an entry's files, work, library and scenarios. It is what an acceptance holds.

    No flag is in it, because a flag applies to both sides of a comparison.
    """
    return version_and_work_digests(entry, config, revision)[0]


def version_and_work_digests(entry: Entry, config: Config, revision: Revision | None = None) -> tuple[str, str]:
    """Gives `version_digest`, and the part of it that all of the entry's scenarios share."""
    model = plain_model(entry, config, revision, [WORK])
    if model.library.settings.archive:  # That is what ships. Each computer of a team has a `host` build of its own.
        model = replace(model, library=replace(model.library, host_build=None))
    work = _digest_of(model, WORK, _hashes)
    return _digest([work, *sorted(map(scenario_digest, model.scenarios))]), work


def feature_digest(table: FeatureTable, config: Config, revision: Revision | None = None) -> str:
    """Does as `version_digest`, for a feature: its length and rate, and each model's work under its scenario."""
    members = []
    for name, scenario in zip(table.models, member_scenarios(table, config, revision), strict=True):
        entry = config.entry_named(name)
        _, work = version_and_work_digests(entry, config, revision)
        members.append([work, name.removeprefix(entry.name), scenario_digest(scenario)])
    return _digest([float(table.secs), float(table.fps or 0), members])


def member_scenarios(table: FeatureTable, config: Config, revision: Revision | None = None) -> list[Scenario]:
    """The scenario of each of a feature's models, as written and with no flag."""
    return [
        scenario_in(table, name, plain_model(config.entry_named(name), config, revision, [WORK]).scenarios)
        for name in table.models
    ]


def fingerprint(model: Model) -> Fingerprint:
    """Fingerprints a model as it will run, with whatever flags it has taken in. No runtime is needed."""
    scenarios = {scenario.name: scenario_digest(scenario) for scenario in model.scenarios}
    work, checks = _digest_of(model, WORK, _hashes), _digest_of(model, CHECK, _hashes)
    return Fingerprint(work=work, checks=checks, scenarios=scenarios)


def are_alike(before: Model, after: Model, mark: Mark) -> bool:
    """Whether two models have the same digest for one mark. Files are not hashed where both name the very same."""
    if _digest_of(before, mark, _path_itself) == _digest_of(after, mark, _path_itself):
        return True
    return _digest_of(before, mark, _hashes) == _digest_of(after, mark, _hashes)


def scenario_digest(scenario: Scenario) -> str:
    """Stands for a scenario's settings, whatever it is called."""
    return _digest(scenario.model_dump(include=set(ScenarioTable.model_fields), exclude_defaults=True))


def _digest_of(model: Model, mark: Mark, identify: _Identify) -> str:
    walker = _Settings(model, mark, identify)
    settings = walker.of(_in_plain_words(model))
    if mark is WORK:
        settings |= {"runtime": model.runtime, "library": model.library.identity}
        if model.library.host_build:
            settings["host build"] = model.library.host_build
        if model.entry.tentative_signature:
            settings["tentative signature"] = model.entry.tentative_signature
        if tokeniser := _tokeniser(model.table):
            settings["tokeniser"] = _text_hash(tokeniser, shown(tokeniser))
    elif library := walker.of(model.library.settings):
        settings["library"] = library
    if mark is CHECK and (names := _labelled_names(model)):
        settings["labelled names"] = names
    return _digest(settings)


class _Settings:
    """Turns the fields that have one mark into JSON."""

    def __init__(self, model: Model, mark: Mark, identify: _Identify) -> None:
        self._model, self._mark, self._identify = model, mark, identify

    def of(self, table: BaseModel, outer: Mark = WORK, keys: Keys = ()) -> dict[str, Any]:
        """Describes a table's marked fields.

        `keys` lead to the table from the model's, through a field marked `outer`.
        """
        settings = {}
        for key, field in type(table).model_fields.items():
            value = getattr(table, key)
            default = field.get_default(call_default_factory=True)
            is_spelled_out = NO_IDLE_DEFAULT in field.metadata and key in table.model_fields_set
            if value == default and not (is_spelled_out or isinstance(value, BaseModel)):
                continue
            mark = mark_of(field, outer)
            written = self._json(value, field, mark, (*keys, key))
            # An empty table may switch something on, as `generate = {}` does.
            counts_if_empty = mark is self._mark and (default is None or is_spelled_out)
            if written not in _EMPTY or counts_if_empty:
                settings[key] = written
        return settings

    def _json(self, value: Any, field: FieldInfo, mark: Mark, keys: Keys) -> Any:
        """Returns one of `_EMPTY` where nothing in the value has the mark."""
        is_wanted = mark is self._mark
        if isinstance(value, BaseModel):
            return self.of(value, mark, keys)
        if isinstance(value, dict) and all(isinstance(item, TensorTable) for item in value.values()):
            tensors = [(name, self.of(value[name], mark, (*keys, name))) for name in self._in_order(value)]
            return [(name, settings) for name, settings in tensors if is_wanted or settings]
        if isinstance(value, list) and all(isinstance(item, BaseModel) for item in value):
            tables = [self.of(item, mark, (*keys, place)) for place, item in enumerate(value)]
            return tables if is_wanted or any(tables) else None
        if not is_wanted:
            return None
        return self._identify(value, field, self._model.entry.where(*keys)) if isinstance(value, Path) else value

    def _in_order(self, tables: Mapping[str, TensorTable]) -> list[str]:
        """Sorts the names of inputs or outputs, unless their order may say which is which."""
        by_name = RUNTIMES[self._model.runtime].takes_names(self._model.table.entry_point)
        have_places = all(binding.position_of(key, table, []) is not None for key, table in tables.items())
        return sorted(tables) if by_name or have_places else list(tables)


def _in_plain_words(model: Model) -> ModelTable:
    """Returns the model's table with one spelling for each setting that has several."""
    entry_point = model.table.entry_point
    if entry_point == "forward" and RUNTIMES[model.runtime].entry_point_key != "signature":
        entry_point = None
    keys = {"method": entry_point, "signature": None, "runtime": None, "seed": model.table.seed or None}
    return model.table.model_copy(update=keys)


def _tokeniser(table: ModelTable) -> Path | None:
    """Finds that of a model which may generate. A decoder with no inputs does so unasked."""
    may_generate = table.generate is not None or not table.all_inputs()
    return tokeniser_file(table.file) if may_generate else None


def _labelled_names(model: Model) -> list[str]:
    """Lists the samples' paths, where their names or folders decide their labels."""
    if model.table.dataset is None:
        return []
    labels = Labels(model.table, model.table.dataset, model.entry.where("dataset"))
    return list(map(plain_text, labels.deciding_names()))


def _path_itself(path: Path, field: FieldInfo, where: str) -> list[str]:
    return [str(path)]


def _hashes(path: Path, field: FieldInfo, where: str) -> list[str]:
    """Hashes each file that the path stands for."""
    label = f"{where}: {shown(path)}"
    try:
        if MODEL_FILE in field.metadata:
            return _model_hashes(path, label)
        if TEXT_FILE in field.metadata:
            return [_text_hash(path, label)]
        return [_data_hash(file, label) for file in tensor_files.expand(path, where)]
    except OSError as error:
        raise UsageError(f"{label} cannot be read: {error.strerror}.", "Check its permissions.") from error


def _model_hashes(path: Path, label: str) -> list[str]:
    file_format = detect(path, label)
    companions = model_files.companions(path, file_format, label)
    hashes = [sha256_of(file) for file in (path, *companions.values())]
    for settings in map(path.with_name, file_format.settings_files):
        if settings.is_file():
            hashes.append(_text_hash(settings, label))
    return hashes


def _data_hash(path: Path, label: str) -> str:
    """Hashes a file. A Git LFS pointer counts as the file that it stands for."""
    require_ordinary_file(path, label)
    if path.stat().st_size <= MAX_POINTER_BYTES:
        content = path.read_bytes()
        if content.startswith(LFS_POINTER) and (stated := _LFS_HASH.search(content)):
            return stated[1].decode()
    return sha256_of(path)


def _text_hash(path: Path, label: str) -> str:
    """Hashes a file whose line ends git may have changed. Like git, it takes one with a NUL for binary."""
    require_ordinary_file(path, label)
    content = path.read_bytes()
    if b"\0" in content or b"\r\n" not in content:
        return _data_hash(path, label)
    return hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()


def _digest(value: object) -> str:
    text = json.dumps(value, sort_keys=True, separators=(",", ":"), default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:_DIGITS]
