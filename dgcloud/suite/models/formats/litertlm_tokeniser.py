"""The tokeniser inside a LiteRT-LM bundle. Its engine takes only text, so a prompt's ids must be turned back."""

import json
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Protocol

from dgcloud.errors import UsageError
from dgcloud.schema.generation import Text

Token = str | list[int]
"""The metadata names a token by its text or by ids."""

_SIZE_BYTES = 8
_PLAIN_WORD, _MOST_REPLACED = " the", 4


class Vocabulary(Protocol):
    def encode(self, text: str) -> list[int]: ...

    def decode(self, ids: list[int]) -> str: ...

    def ids_of(self, token: str) -> list[int]:
        """As `encode`, but a special token's text gives that token."""


class HuggingFace:
    """A tokenizer.json, compressed, after its size."""

    def __init__(self, section: bytes) -> None:
        from tokenizers import Tokenizer

        settings = json.loads(zlib.decompress(section[_SIZE_BYTES:])) | {"padding": None, "truncation": None}
        parsed = Tokenizer.from_str(json.dumps(settings))
        self._compiled = parsed.compile() if hasattr(parsed, "compile") else parsed

    def encode(self, text: str) -> list[int]:
        return list(self._compiled.encode(text, add_special_tokens=False).ids)

    def decode(self, ids: list[int]) -> str:
        return str(self._compiled.decode(ids, skip_special_tokens=False))

    def ids_of(self, token: str) -> list[int]:
        return self.encode(token)


class SentencePiece:
    def __init__(self, section: bytes) -> None:
        from sentencepiece import SentencePieceProcessor

        self._processor = SentencePieceProcessor(model_proto=section)

    def encode(self, text: str) -> list[int]:
        return list(self._processor.encode(text))

    def decode(self, ids: list[int]) -> str:
        return str(self._processor.decode(ids))

    def ids_of(self, token: str) -> list[int]:
        found: int = self._processor.piece_to_id(token)
        return self.encode(token) if self._processor.is_unknown(found) else [found]


class BundleTokeniser:
    """A `Tokeniser`. The engine itself puts the start token before a text."""

    def __init__(self, kind: Callable[[bytes], Vocabulary], section: bytes, start: Token, stops: list[Token]) -> None:
        with _as_usage_errors():
            self._vocabulary = _parsed(kind, section)
            self._start = self._ids(start)[:1]
            # A stop sequence cannot be completed without its last token.
            self._stop_tokens = sorted({last for stop in stops for last in self._ids(stop)[-1:]})

    def __call__(self, text: str) -> list[int]:
        with _as_usage_errors():
            return [*self._start, *self._vocabulary.encode(text)]

    def as_text(self, ids: list[int], written: str | list[int] | None) -> tuple[list[int], Text]:
        """Finds a text of as many tokens as `ids`, and returns its ids too. `written` is the user's `prompt`."""
        for prompt in [written] if isinstance(written, str) else self._texts_near(ids):
            again = self(prompt)
            if prompt and (again == ids or (written is None and len(again) == len(ids))):
                return again, Text(prompt=prompt, stop_tokens=self._stop_tokens)
        start = f" It starts every text with the id {self._start[0]}." if self._start else ""
        raise UsageError(
            f"LiteRT-LM takes only text, and no text gives the prompt's ids.{start}", "Give `prompt` as text."
        )

    def _texts_near(self, ids: list[int]) -> Iterator[str]:
        """Yields the text of the ids, and then with other last words: one that was cut may tokenise in another way."""
        own = ids[len(self._start) :]
        for replaced in range(min(_MOST_REPLACED, len(own)) + 1):
            try:
                yield self._vocabulary.decode(own[: len(own) - replaced]) + _PLAIN_WORD * replaced
            except (IndexError, OverflowError):  # An id beyond the vocabulary.
                return

    def _ids(self, token: Token) -> Sequence[int]:
        return self._vocabulary.ids_of(token) if isinstance(token, str) else token


@lru_cache(maxsize=2)
def _parsed(kind: Callable[[bytes], Vocabulary], section: bytes) -> Vocabulary:
    """Parses a vocabulary, and caches it.

    A large vocabulary takes a second to parse, and planning asks several times.
    """
    return kind(section)


@contextmanager
def _as_usage_errors() -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise UsageError(f"its tokeniser needs {error.name}.", f"Run `pip install {error.name}`.") from error
    except Exception as error:  # The libraries raise no narrower kind.
        cause = str(error).partition("\n")[0].rstrip(". ")
        raise UsageError(f"its tokeniser is damaged: {cause}.", "Build it again with the model's own.") from error
