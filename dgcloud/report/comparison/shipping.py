"""A comparison's answer: the side to ship on each device, in one table."""

import math
from collections.abc import Callable, Iterator, Sequence

from dgcloud.gate.wording import figure, some
from dgcloud.report import budgets
from dgcloud.report.comparison.names import heading_of, names_of
from dgcloud.report.sections import Column, Table, Tone
from dgcloud.schema.comparison import ComparedSide
from dgcloud.schema.metrics import BYTES_PER_GB

HEADING = "What to ship"
_MOST_SIDES_EXPLAINED = 4
_Group = Sequence[ComparedSide]
"""The sides on one device, at one size."""


def table(groups: Sequence[_Group]) -> Table | None:
    """None for two stored runs, and for a comparison by a release that recommended nothing."""
    if not any(side.recommended or side.why_not for sides in groups for side in sides):
        return None
    has_several_models = len({side.model for sides in groups for side in sides}) > 1  # One device may have fewer.
    names = [names_of(sides, with_model=has_several_models) for sides in groups]
    chosen = [next((side for side in sides if side.recommended), None) for sides in groups]

    def of_chosen(text_of: Callable[[ComparedSide], str]) -> list[str]:
        return [text_of(side) if side else "" for side in chosen]

    columns = [
        Column("device", [heading_of(sides[0]) for sides in groups]),
        Column("chip", [sides[0].chip or "" for sides in groups], rank=5),
        Column("RAM GB", [_ram(sides[0]) for sides in groups], "figure", rank=6),
        Column("ship", list(map(_chosen_name, groups, names))),
        Column("back end", of_chosen(lambda side: side.backend or ""), "phrase", rank=4),
        Column("threads", of_chosen(lambda side: str(side.num_threads or "")), "figure", rank=3),
        Column("median ms", of_chosen(lambda side: figure(side.median_ms)), "figure"),
        Column("peak MB", of_chosen(lambda side: figure(side.peak_memory_mb)), "figure", rank=2),
        Column("tightest budget", of_chosen(lambda side: budgets.tightest(side.budgets)), rank=1),
    ]
    tones: list[Tone] = ["pass" if side else "inconclusive" for side in chosen]
    return Table(HEADING, [column for column in columns if any(column.texts)], tones, notes=_notes(groups, names))


def _ram(side: ComparedSide) -> str:
    return f"{side.ram_bytes / BYTES_PER_GB:.1f}" if side.ram_bytes else ""


def _chosen_name(sides: _Group, names: Sequence[str]) -> str:
    return next((name for side, name in zip(sides, names, strict=True) if side.recommended), "none")


def _notes(groups: Sequence[_Group], names: Sequence[Sequence[str]]) -> list[str]:
    """Devices that share a note share a line."""
    headings: dict[str, list[str]] = {}
    for sides, own_names in zip(groups, names, strict=True):
        for note in _notes_on(sides, own_names):
            headings.setdefault(note, []).append(heading_of(sides[0]))
    if len(groups) == 1:
        return list(headings)
    return [f"On {some(where)}: {note}" for note, where in headings.items()]


def _notes_on(sides: _Group, names: Sequence[str]) -> Iterator[str]:
    """Says why no side is recommended, or else what might make another the better choice."""
    best = next((place for place, side in enumerate(sides) if side.recommended), None)
    for place in explained(sides):
        yield f"{names[place]} is {'not recommended' if best is None else 'passed over'}. {sides[place].why_not}"
    if best is None:
        return
    if sides[best].accuracy_checked is False:
        yield f"The accuracy of {names[best]} was not checked. Give it labels, or set a floor such as `min_snr_db`."
    if close := [name for side, name in zip(sides, names, strict=True) if side.as_fast]:
        yield f"{some(close)} may be as fast as {names[best]}."


def explained(sides: _Group) -> list[int]:
    """Lists the places of the sides that one might have expected to win, the fastest first."""
    best_ms = next((side.median_ms for side in sides if side.recommended), None)
    places = []
    for place, side in enumerate(sides):
        may_be_faster = side.status != "unsupported" and (side.median_ms or 0) < (best_ms or 0)
        if side.why_not and (best_ms is None or (may_be_faster and not side.eligible)):
            places.append(place)
    return sorted(places, key=lambda place: sides[place].median_ms or math.inf)[:_MOST_SIDES_EXPLAINED]
