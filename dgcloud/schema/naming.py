"""Which of one model's outputs stands for which of another's. The harness's `Outputs` matches them in the same way."""

from collections.abc import Sequence


def matched_names(before: Sequence[str], after: Sequence[str]) -> dict[str, str]:
    """Maps each earlier name to a later one: the same name, and then the rest in order. A lost one is left out."""
    matched = {name: name for name in before if name in after}
    renamed = [name for name in after if name not in matched]
    unmatched = [name for name in before if name not in matched]
    return matched | dict(zip(unmatched, renamed, strict=False))
