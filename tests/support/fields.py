"""Walks the fields of a pydantic model, so that a test can cover each without listing the tables."""

import copy
from collections import Counter
from types import NoneType, UnionType
from typing import Annotated, Literal, Union, get_args, get_origin

from pydantic import BaseModel


def paths_in(kind):
    """Lists every field that is no table itself, as `models.inputs.shape`. A list's places are left out."""
    paths = []
    for key, field in kind.model_fields.items():
        key = field.alias or key
        inner = _table_in(field.annotation)
        paths += [f"{key}.{path}" for path in paths_in(inner)] if inner else [key]
    return paths


def assert_lists_each_once(listed, known):
    listed, known = Counter(listed), Counter(known)
    assert not known - listed, f"Say how these are judged: {', '.join(known - listed)}"
    assert not listed - known, f"These do not exist, or are listed twice: {', '.join(listed - known)}"


def under(prefixes, names):
    """Joins each of the prefixes with each of the names. Both are separated by spaces."""
    return [f"{prefix}.{name}" for prefix in prefixes.split() for name in names.split()]


def annotation_at(kind, path):
    key, _, rest = path.partition(".")
    annotation = kind.model_fields[key].annotation
    return annotation_at(_table_in(annotation), rest) if rest else annotation


def put(document, kind, path, value):
    """Sets a field in every table on the path, and adds any that is lacking. A function is given the old value."""
    key, _, rest = path.partition(".")
    if not rest:
        document[key] = value(document[key]) if callable(value) else copy.deepcopy(value)
        return
    annotation = _plain(kind.model_fields[key].annotation)
    held = document[key] = document.get(key) or example(annotation, large=False)
    tables = [held]
    if get_origin(annotation) is list:
        tables = held
    elif get_origin(annotation) is dict:
        tables = held.values()
    for table in tables:
        put(table, _table_in(annotation), rest, value)


def example(annotation, *, large):
    """Makes a small or a large value of a type. A table gets only the fields that it requires."""
    annotation = _plain(annotation)
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Literal:
        return arguments[-1 if large else 0]
    if origin is list:
        return [example(arguments[0], large=large)]
    if origin is dict:
        return {"name": example(arguments[1], large=large)}
    if issubclass(annotation, BaseModel):
        required = {key: field for key, field in annotation.model_fields.items() if field.is_required()}
        return {key: example(field.annotation, large=large) for key, field in required.items()}
    small_value, large_value = {bool: (False, True), int: (1, 10**9), float: (0.001, 1e9), str: ("a", "z")}[annotation]
    return large_value if large else small_value


def _plain(annotation):
    """Of a union, the first type."""
    if get_origin(annotation) in (Union, UnionType, Annotated):
        return _plain(next(each for each in get_args(annotation) if each is not NoneType))
    return annotation


def _table_in(annotation):
    if get_origin(annotation) is None and isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_table_in, get_args(annotation))), None)
