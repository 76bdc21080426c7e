"""The .ptd file in which an ExecuTorch program keeps its weights. A program names its weights, but not their file.

The numbers are the fields' places in ExecuTorch's program.fbs and flat_tensor.fbs, and in its XNNPACK schema.
"""

import struct
from collections.abc import Mapping
from mmap import ACCESS_READ, mmap
from pathlib import Path

from dgcloud.host.engines import pte_fields as fields
from dgcloud.host.engines.flatbuffer import Table, root
from dgcloud.host.errors import ModelError

SUFFIX = ".ptd"

_FILE_HEADER = struct.Struct("<4x4s24xQQ")
"""The identifier, and the segments' offset and size."""
_DEFAULT_STEM = "_default_external_constant"


def weights_of(program: Path) -> Path | None:
    """The one among the files beside it. None if it holds all its weights itself. Raises `ModelError`."""
    with program.open("rb") as file, mmap(file.fileno(), 0, access=ACCESS_READ) as content:
        try:
            program_table = root(content)
            delegated = _xnnpack_weights(program_table) - _keys(program_table, fields.PROGRAM_NAMED_DATA)
            wanted = _external_tensors(program_table) | delegated
        except (struct.error, IndexError):  # The runtime will say what is wrong with it.
            return None
    if not wanted:
        return None
    return _holder(program, wanted, {path: _keys_in(path) for path in sorted(program.parent.glob(f"*{SUFFIX}"))})


def _holder(program: Path, wanted: set[str], offered: Mapping[Path, set[str] | None]) -> Path:
    """`offered` has None for a damaged file."""
    whole = [path for path, keys in offered.items() if keys and wanted <= keys]
    for stem in (program.stem, _DEFAULT_STEM):
        named = program.with_name(f"{stem}{SUFFIX}")
        if named in whole:
            return named
        if named in offered and offered[named] is None:  # Another file's weights must not stand in for its own.
            raise _damaged(named)
    if len(whole) == 1:
        return whole[0]
    if whole:
        raise ModelError(
            f"Its weights could be those of {' or '.join(path.name for path in whole)}.",
            f"Rename the right file to {program.stem}{SUFFIX}.",
        )
    if damaged := [path for path, keys in offered.items() if keys is None]:
        raise _damaged(damaged[0])
    if missing := sorted(wanted.difference(*filter(None, offered.values()))):
        raise ModelError(
            f"Its weight '{missing[0]}' is in no {SUFFIX} file beside it.",
            f"Put the {SUFFIX} file that was exported with it in the same folder.",
        )
    raise ModelError(
        f"Its weights are spread over several {SUFFIX} files, and ExecuTorch's Python runtime takes only one.",
        "Export them into one file, by giving them all the same tag, or keep them in the .pte file.",
    )


def _damaged(path: Path) -> ModelError:
    return ModelError(f"Its weights, {path.name}, are cut off, damaged or a Git LFS pointer.", "Copy the file again.")


def _external_tensors(program: Table) -> set[str]:
    names = set()
    for plan in program.tables(fields.PROGRAM_PLANS):
        for value in plan.tables(fields.PLAN_VALUES):
            if value.number(fields.VALUE_KIND, "B") != fields.TENSOR_KIND:
                continue
            extra = value.table(fields.VALUE_CONTENT).optional_table(fields.TENSOR_EXTRA)
            if extra and extra.number(fields.EXTRA_IS_EXTERNAL, "b"):
                names.add(extra.text(fields.EXTRA_NAME))
    return names


def _xnnpack_weights(program: Table) -> set[str]:
    """The delegate names them in a graph of its own, and crashes if they are absent."""
    content, segments = program.content, program.tables(fields.PROGRAM_SEGMENTS)
    names = set()
    for plan in program.tables(fields.PROGRAM_PLANS):
        for delegate in plan.tables(fields.PLAN_DELEGATES):
            reference = delegate.table(fields.DELEGATE_DATA)
            if delegate.text(fields.DELEGATE_ID) != "XnnpackBackend" or not reference.number(
                fields.REFERENCE_IN_SEGMENT, "b"
            ):
                continue
            segment = segments[reference.number(fields.REFERENCE_INDEX, "I")]
            start = fields.PROGRAM_HEADER.unpack_from(content)[0] + segment.number(fields.SEGMENT_OFFSET, "Q")
            identifier, graph_offset, _ = fields.XNNPACK_HEADER.unpack_from(content, start)
            if identifier == b"XH00":
                graph = root(content, start + graph_offset)
                names |= {constant.text(fields.CONSTANT_KEY) for constant in graph.tables(fields.GRAPH_CONSTANTS)}
    return names - {""}


def _keys_in(path: Path) -> set[str] | None:
    try:
        if not path.is_file():
            return None
        with path.open("rb") as file, mmap(file.fileno(), 0, access=ACCESS_READ) as content:
            identifier, segments_offset, segments_bytes = _FILE_HEADER.unpack_from(content)
            is_whole = identifier.startswith(b"FT") and segments_offset + segments_bytes <= len(content)
            return _keys(root(content), fields.FILE_NAMED_DATA) if is_whole else None
    except (OSError, ValueError, struct.error):
        return None


def _keys(table: Table, field: int) -> set[str]:
    return {entry.text(fields.DATA_KEY) for entry in table.tables(field)}
