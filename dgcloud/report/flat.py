"""Documents as flat rows, such as pandas takes: every row has the same keys, and every value is a scalar."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, get_args

from pydantic import BaseModel

Scalar = str | int | float | bool | None
FlatRow = dict[str, Scalar]


def flat_rows(records: Iterable[BaseModel | Mapping[str, Any]]) -> list[FlatRow]:
    """A nested figure is named by its path, as `change_percent` is. Of lists, only those of texts are kept."""
    rows = [dict(_columns("", record)) for record in records]
    names = dict.fromkeys(name for row in rows for name in row)
    return [{name: row.get(name) for name in names} for row in rows]


def _columns(name: str, value: Any) -> Iterator[tuple[str, Scalar]]:
    if isinstance(value, BaseModel):
        value = _fields(type(value), value)
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from _columns(f"{name}_{key}" if name else key, item)
    elif not isinstance(value, list):
        yield name, value
    elif all(isinstance(item, str) for item in value):
        yield name, "; ".join(value) or None


def _fields(kind: type[BaseModel], record: BaseModel | None) -> dict[str, Any]:
    """An absent table still has its columns, so that a script does not fail on the night that lacks it."""
    fields = {}
    for key, field in kind.model_fields.items():
        value, kinds = getattr(record, key, None), get_args(field.annotation)
        table = next((each for each in kinds if isinstance(each, type) and issubclass(each, BaseModel)), None)
        if field.annotation in (list[float], list[int]):
            continue
        if table is None or isinstance(value, BaseModel):
            fields[key] = value
        elif type(None) in kinds:
            fields[key] = _fields(table, None)
    return fields
