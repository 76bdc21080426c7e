"""What a comparison's report calls its sides and its devices."""

from collections.abc import Sequence

from dgcloud.schema.cells import device_title
from dgcloud.schema.comparison import ComparedSide
from dgcloud.schema.sweeps import sizes_text


def names_of(sides: Sequence[ComparedSide], *, with_model: bool = False) -> list[str]:
    """Names each side by what sets it apart from the others."""
    parts = [[side.model, side.scenario or "", library_of(side), side.run or ""] for side in sides]
    telling = [place for place, values in enumerate(zip(*parts, strict=True)) if len(set(values)) > 1]
    if with_model or not telling:
        telling = sorted({0, *telling})
    names = [" / ".join(filter(None, (own[place] for place in telling))) for own in parts]
    if len(set(names)) == len(names):
        return names
    return [f"{name} (side {number})" for number, name in enumerate(names, 1)]


def library_of(side: ComparedSide) -> str:
    return " ".join(filter(None, (side.runtime, side.library)))


def heading_of(side: ComparedSide) -> str:
    """Names the side's device and, in a sweep, its sizes."""
    parts = device_title(side.device, side.device_name), sizes_text(side.sizes or {})
    return ", ".join(filter(None, parts)) or "Unknown device"
