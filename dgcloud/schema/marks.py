"""What each field of the configuration bears on. A field says so once, as in `seed: Annotated[int, WORK]`.

A table in a `WORK` field marks its own fields. Any other mark covers all that the field holds.
"""

from collections.abc import Callable, Collection, Iterator
from enum import Enum
from pathlib import Path
from typing import Any, TypeVar, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

Table = TypeVar("Table", bound=BaseModel)


class Mark(Enum):
    WORK = "work"
    """Alters what is computed."""
    CHECK = "check"
    """Says what the outputs should be, or where the model must run."""
    JUDGING = "judging"
    """Says what the figures are held to."""
    LISTING = "listing"
    """Says which cases there are, and alters none."""
    MEASURING = "measuring"
    """Says how carefully, where and at what cost a case is measured."""


class Trait(Enum):
    """What a field's type does not show."""

    MODEL_FILE = "model file"
    """Its path is a model's, which may have companions."""
    TEXT_FILE = "text file"
    """Its file means the same with either kind of line end."""
    NO_IDLE_DEFAULT = "no idle default"
    """Spelling out its default may differ from leaving it out."""


WORK, CHECK, JUDGING, LISTING, MEASURING = Mark.WORK, Mark.CHECK, Mark.JUDGING, Mark.LISTING, Mark.MEASURING
MODEL_FILE, TEXT_FILE, NO_IDLE_DEFAULT = Trait.MODEL_FILE, Trait.TEXT_FILE, Trait.NO_IDLE_DEFAULT


def mark_of(field: FieldInfo, outer: Mark = WORK) -> Mark:
    """Returns the mark of a field whose table lies in a field marked `outer`."""
    if outer is not WORK:
        return outer
    (mark,) = (item for item in field.metadata if isinstance(item, Mark))
    return mark


def marks_in(kind: type[BaseModel], outer: Mark = WORK) -> dict[tuple[str, ...], Mark]:
    """Lists every field that is no table itself, by the keys that lead to it. Raises for a field with no mark."""
    marks: dict[tuple[str, ...], Mark] = {}
    for key, field in kind.model_fields.items():
        try:
            mark = mark_of(field, outer)
        except ValueError:
            raise TypeError(f"{kind.__name__}.{key} needs exactly one mark") from None
        inner = next(_tables_in(field.annotation), None)
        if inner is None:
            marks[(key,)] = mark
        else:
            marks |= {(key, *keys): each for keys, each in marks_in(inner, mark).items()}
    return marks


def keys_marked(kind: type[BaseModel], mark: Mark) -> list[str]:
    """Lists the table's own keys that have the mark."""
    return [key for key, field in kind.model_fields.items() if mark_of(field) is mark]


def path_keys(kind: type[BaseModel]) -> set[str]:
    """Lists the keys that name files, in the table and in those that it holds."""
    keys = set()
    for key, field in kind.model_fields.items():
        if Path in (field.annotation, *get_args(field.annotation)):
            keys.add(key)
        for inner in _tables_in(field.annotation):
            keys |= path_keys(inner)
    return keys


def with_paths(
    table: Table, marks: Collection[Mark], replace: Callable[[Path, FieldInfo], Path], outer: Mark = WORK
) -> Table:
    """Copies the table, with each path under one of `marks` replaced, in nested tables too."""

    def replaced(value: Any, field: FieldInfo) -> Any:
        mark = mark_of(field, outer)
        if isinstance(value, Path):
            return replace(value, field) if mark in marks else value
        if isinstance(value, BaseModel):
            return with_paths(value, marks, replace, mark)
        if isinstance(value, dict):
            return {key: replaced(item, field) for key, item in value.items()}
        return [replaced(item, field) for item in value] if isinstance(value, list) else value

    copy = table.model_copy()
    for key, field in type(table).model_fields.items():
        # Not by assignment, which would count the key as spelled out.
        copy.__dict__[key] = replaced(getattr(table, key), field)
    return copy


def paths_in(table: BaseModel, marks: Collection[Mark]) -> list[Path]:
    """Lists the paths under one of `marks`, in nested tables too."""
    paths = []

    def noted(path: Path, field: FieldInfo) -> Path:
        paths.append(path)
        return path

    with_paths(table, marks, noted)
    return paths


def _tables_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if get_origin(annotation) is None and isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _tables_in(argument)
