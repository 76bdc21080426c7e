"""Parsed TOML or JSON to a checked table: forgiving about spelling, and exact about what is wrong."""

import re
from collections.abc import Iterable
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from dgcloud.errors import UsageError, did_you_mean
from dgcloud.suite.addresses.address import is_address
from dgcloud.suite.addresses.remote import COMPANIONS_KEY, HASH_KEY, Remote, remote_of
from dgcloud.suite.config import confinement
from dgcloud.suite.config.paths import existing_spelling
from dgcloud.suite.config.places import BACKSLASH_ADVICE, Keys, Place

Table = TypeVar("Table", bound=BaseModel)
Word = TypeVar("Word", bound=str)

_MAX_MISTAKES = 8
# A language model's keys speak of tokens too.
_SECRET = re.compile("token(?!s|i[sz]er)|password|secret|access_?key|api_?key|username", re.IGNORECASE)
_HASH_ADVICE = "Remove it. Any other key takes its hash in the address: ADDRESS#sha256=HASH."
_KINDS = {
    "model_type": "a table",
    "dict_type": "a table",
    "list_type": "a list",
    "tuple_type": "a list",
    "path_type": "a path in quotes",
    "string_type": "text in quotes",
}


def validated(kind: type[Table], data: Any, place: Place, remotes: dict[Path, Remote] | None = None) -> Table:
    """Paths become absolute, and are confined. Raises one `UsageError` with every mistake that was found.

    An address and its hashes become a path in the cache, which is entered in `remotes`.
    """
    reader = _Reader(place, remotes)
    tidied = reader.tidy(data, kind, ())
    if reader.mistakes:
        raise _combined(reader.mistakes)
    try:
        return kind.model_validate(tidied)
    except ValidationError as error:
        # A value that fits no member of a union is reported once for each member.
        by_keys = {_written_keys(details, tidied): details for details in reversed(error.errors())}
        faults = list(reversed(by_keys.items()))[: _MAX_MISTAKES + 1]
        raise _combined([_explained(details, place.at(*keys)) for keys, details in faults]) from None


def spelled(word: str, known: Iterable[Word]) -> Word | None:
    """The known word that differs from `word` at most in letter case, hyphens and underscores."""
    alike = [name for name in known if _folded(name) == _folded(word)]
    return min(alike, key=lambda name: name != word, default=None)


def _folded(word: str) -> str:
    return re.sub(r"[-_\s]", "", word).casefold()


class _Reader:
    """Walks data beside its declared types. What has the wrong type is left for pydantic to report."""

    def __init__(self, place: Place, remotes: dict[Path, Remote] | None) -> None:
        self.place, self._remotes = place, remotes
        self.mistakes: list[UsageError] = []

    def tidy(self, value: Any, kind: Any, keys: Keys) -> Any:
        kind = _without_none(kind)
        origin = get_origin(kind)
        arguments = get_args(kind)
        if isinstance(value, dict) and _is_table(kind):
            return self._table(value, kind, keys)
        if isinstance(value, dict) and origin is dict:
            return {
                self.tidy(key, arguments[0], (*keys, key)): self.tidy(item, arguments[1], (*keys, key))
                for key, item in value.items()
            }
        if isinstance(value, list) and origin is list and arguments[0] not in (Any, float):
            return [self.tidy(item, arguments[0], (*keys, index)) for index, item in enumerate(value)]
        if isinstance(value, str) and origin is Literal and isinstance(arguments[0], str):
            if choice := spelled(value, arguments):
                return choice
            self._refuse(keys, f"cannot be '{value}'.", did_you_mean(value, arguments))
        if isinstance(value, str) and Path in (kind, *arguments) and origin is not list:
            if is_address(value):
                return self._address(value, keys, {})
            if value.strip() and not re.search(r"[\x00-\x1f]", value):
                return self._path(value, keys)
            self._refuse(keys, f"is not a path: {value!r}.", BACKSLASH_ADVICE if value.strip() else "Name a file.")
        return value

    def _path(self, written: str, keys: Keys) -> Path:
        path = existing_spelling(written, self.place.source.path.parent)
        is_executed = (keys[0], keys[-1]) == ("runtimes", "host")
        check = confinement.check_executed if is_executed else confinement.check_named
        try:
            check(path, written)
        except UsageError as error:
            self._note(keys, error)
        return path

    def _address(self, written: str, keys: Keys, hashes: dict[str, Any]) -> Path | None:
        if self._remotes is None or keys[0] != "models":
            self._refuse(keys, "cannot be an address.", "Download the file, and name that.")
            return None
        is_tensor = len(keys) > 3 and keys[-1] == "file"
        try:
            remote = remote_of(written, str(self.place.at(*keys)), may_be_folder=is_tensor, **hashes)
        except UsageError as error:
            self._note(keys, error)
            return None
        self._remotes.setdefault(remote.path, remote)
        return remote.path

    def _file(self, value: Any, kind: Any, keys: Keys, hashes: dict[str, Any]) -> Any:
        """Reads a `file` together with the hashes beside it."""
        if isinstance(value, str) and is_address(value):
            return self._address(value, keys, hashes)
        for key in hashes:
            self._refuse((*keys[:-1], key), "is only for a `file` that is an address.", _HASH_ADVICE)
        return self.tidy(value, kind, keys)

    def _table(self, table: dict[str, Any], kind: type[BaseModel], keys: Keys) -> dict[str, Any]:
        fields = _fields(kind)
        # They stay out of the table, so that a file has one fingerprint wherever it is kept.
        hash_keys = fields.keys() & {HASH_KEY, COMPANIONS_KEY}
        hashes = {known: value for key, value in table.items() if (known := spelled(key, hash_keys))}
        if hashes and not any(spelled(key, ["file"]) for key in table):
            self._file(None, Any, (*keys, "file"), hashes)
        tidied = {}
        for key, value in table.items():
            known = spelled(key, fields)
            if known in tidied:
                self._refuse((*keys, key), f"repeats `{known}`.", "Keep one.")
            if known == "file":
                tidied[known] = self._file(value, fields[known], (*keys, key), hashes)
            elif known and known not in hashes:
                tidied[known] = self.tidy(value, fields[known], (*keys, key))
            elif not known and kind.model_config.get("extra") == "forbid":
                self._refuse((*keys, key), "is not a known key.", _advice_for_key(key, value, fields))
        return tidied

    def _note(self, keys: Keys, error: UsageError) -> None:
        if len(self.mistakes) <= _MAX_MISTAKES:
            self.mistakes.append(UsageError(f"{self.place.at(*keys)}: {error.cause}", error.remedy))

    def _refuse(self, keys: Keys, problem: str, remedy: str) -> None:
        if len(self.mistakes) <= _MAX_MISTAKES:
            self.mistakes.append(UsageError(f"{self.place.at(*keys)} {problem}", remedy))


def _is_table(kind: Any) -> bool:
    return get_origin(kind) is None and isinstance(kind, type) and issubclass(kind, BaseModel)


def _fields(kind: type[BaseModel]) -> dict[str, Any]:
    return {field.alias or name: field.annotation for name, field in kind.model_fields.items()}


def _without_none(kind: Any) -> Any:
    members = [member for member in get_args(kind) if member is not NoneType]
    return members[0] if get_origin(kind) in (Union, UnionType) and len(members) == 1 else kind


def _advice_for_key(key: str, value: Any, fields: dict[str, Any]) -> str:
    if isinstance(value, str) and _SECRET.search(key):
        return "Secrets never go in this file: use `dgcloud auth login`, `dgcloud keystore` or the environment."
    if HASH_KEY in key.lower() and (HASH_KEY not in fields or len(key) > len(HASH_KEY) + 2):
        return _HASH_ADVICE
    for name, annotation in fields.items():
        kind = _without_none(annotation)
        if _is_table(kind) and key in _fields(kind):
            return f"It belongs in the `{name}` table."
    return did_you_mean(key, fields)


def _written_keys(details: ErrorDetails, data: Any) -> Keys:
    """pydantic's location, without the names of union members that it appends."""
    keys: Keys = ()
    for key in details["loc"]:
        children: dict[Any, Any] = {}
        if isinstance(data, dict):
            children = data
        elif isinstance(data, list):
            children = dict(enumerate(data))
        if key not in children and details["type"] != "missing":
            break
        data = children.get(key)
        keys += (key,)
    return keys


def _explained(details: ErrorDetails, place: Place) -> UsageError:
    kind = details["type"]
    message = details["msg"]
    given = details["input"]
    if kind == "missing":
        return UsageError(f"{place} is missing.", "Add it.")
    if kind == "value_error":
        problem, _, remedy = message.removeprefix("Value error, ").partition("; ")
        joint = " " if problem.startswith(("has ", "must ")) else ": "
        return UsageError(f"{place}{joint}{problem}.", f"{remedy[0].upper()}{remedy[1:]}." if remedy else None)
    if kind == "list_type" and isinstance(given, dict):
        header = ".".join(key for key in place.keys if isinstance(key, str))
        return UsageError(f"{place} must be a list of tables.", f"Start each with [[{header}]], in double brackets.")
    wanted = f"It must be {_KINDS[kind]}" if kind in _KINDS else re.sub("^(Input|String) should", "It must", message)
    if isinstance(given, dict):
        written = "a table"
    elif isinstance(given, list):
        written = "this list"
    else:
        written = "an address" if is_address(given) else repr(given)[:80]
    return UsageError(f"{place} cannot be {written}.", f"{wanted}.")


def _combined(mistakes: list[UsageError]) -> UsageError:
    if len(mistakes) == 1:
        return mistakes[0]
    lines = [f"{mistake.cause} {mistake.remedy or ''}".rstrip() for mistake in mistakes[:_MAX_MISTAKES]]
    more = ", and run again to see the rest" if len(mistakes) > _MAX_MISTAKES else ""
    return UsageError("\n  ".join(["The configuration has several mistakes:", *lines]), f"Correct each{more}.")
