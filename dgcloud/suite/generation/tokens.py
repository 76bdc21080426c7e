"""The tokens that a generation starts from: the user's, natural text, or seeded ids where there is no tokeniser."""

import hashlib
from collections.abc import Sequence

import numpy as np

from dgcloud.errors import UsageError
from dgcloud.suite.config.tables import MAX_TOKENS, GenerateTable
from dgcloud.suite.generation.natural_text import NATURAL_TEXT
from dgcloud.suite.generation.tokenisers import TOKENISER_FILE, Tokeniser

# Low ids are special tokens, and a vocabulary that the model does not state has at least this many.
_FIRST_SEEDED_ID, _LEAST_VOCABULARY, _MOST_SEEDED_IDS = 3, 32, 1000
_TELLING_TOKENS = 200


def written_prompt(table: GenerateTable, tokeniser: Tokeniser | None) -> list[int] | None:
    """Returns the ids of the table's `prompt`, if it has one."""
    if not isinstance(table.prompt, str):
        return table.prompt
    if tokeniser is None:
        raise UsageError(
            "`prompt` is text, and the model has no tokeniser.",
            f"Put its {TOKENISER_FILE} beside it, or give `prompt` as token ids. "
            "To use the tokeniser inside a GGUF file, name a `host` build of llama.cpp.",
        )
    ids = tokeniser(table.prompt)
    if not 0 < len(ids) <= MAX_TOKENS:
        raise UsageError(f"`prompt` comes to {len(ids):,} tokens.", f"Give a text of 1 to {MAX_TOKENS:,}.")
    return ids


def natural_tokens(tokeniser: Tokeniser, count: int) -> list[int]:
    """Returns the first tokens of the natural text, which is repeated if it has too few."""
    ids = tokeniser(NATURAL_TEXT)
    if 0 < len(ids) < count:
        ids = tokeniser("\n".join([NATURAL_TEXT] * (2 * count // len(ids) + 1)))
    if len(ids) < count:
        raise UsageError("its tokeniser finds too few tokens in English text.", "Give `prompt` as token ids.")
    return ids[:count]


def check_vocabulary(ids: Sequence[int], vocabulary: int | None, what: str) -> None:
    if ids and vocabulary and max(ids) >= vocabulary:
        raise UsageError(
            f"{what} has the id {max(ids):,}, and the vocabulary only {vocabulary:,} tokens.",
            "Use this model's own tokeniser.",
        )


def seeded_tokens(key: str, count: int, vocabulary: int | None) -> list[int]:
    end = min(vocabulary or _LEAST_VOCABULARY, _MOST_SEEDED_IDS)
    first = _FIRST_SEEDED_ID if end > 2 * _FIRST_SEEDED_ID else 0
    noise = np.frombuffer(hashlib.shake_128(key.encode()).digest(4 * count), "<u4")
    return [int(token) for token in first + noise % (end - first)]


def may_stand_for(other: Tokeniser, own: Tokeniser | None) -> bool:
    """Whether `other` may serve a model whose `own` is missing, or differs only in how it starts a text."""
    try:
        return own is None or own(NATURAL_TEXT)[-_TELLING_TOKENS:] == other(NATURAL_TEXT)[-_TELLING_TOKENS:]
    except UsageError:
        return False
