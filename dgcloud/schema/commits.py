"""How a commit is shown to people."""

_SHORT_DIGITS = 10


def short_commit(commit: str) -> str:
    return commit[:_SHORT_DIGITS]
