"""Turns text into a model's token ids. A format may have its own tokeniser; the default lies beside the model."""

import hashlib
import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from dgcloud.errors import UsageError
from dgcloud.suite.config import confinement
from dgcloud.suite.config.paths import shown
from dgcloud.suite.files import require_ordinary_file
from dgcloud.suite.generation.natural_text import NATURAL_TEXT

TOKENISER_FILE = "tokenizer.json"
_AWKWARD_TEXT = "  ÉTÉ e\u0301té, ﬁn\t1234567.89\r\n\n    f(x_y)'s 東京 Привет 🙂"

Tokeniser = Callable[[str], list[int]]
"""Gives a text's ids, after any token that starts a text, and with none that ends one. It may raise `UsageError`."""


def tokeniser_places(model: Path) -> list[Path]:
    """Lists where a model's tokenizer.json may be. Hugging Face's repositories keep it above their `onnx` folder."""
    folders = [model.parent, model.parent.parent] if model.parent.name == "onnx" else [model.parent]
    return [folder / TOKENISER_FILE for folder in folders]


def tokeniser_file(model: Path) -> Path | None:
    file = next((place for place in tokeniser_places(model) if place.exists()), None)
    if file:
        confinement.check_reached(file, model, shown(file))
        require_ordinary_file(file, shown(file))
    return file


def tokeniser_beside(model: Path) -> Tokeniser | None:
    """Raises `UsageError` for a file that cannot be read."""
    file = tokeniser_file(model)
    return _read(file) if file else None


def _read(file: Path) -> Tokeniser:
    from tokenizers import Tokenizer

    try:
        # A file that was saved for training may pad or cut every text to one length.
        settings = json.loads(file.read_bytes()) | {"padding": None, "truncation": None}
        tokeniser = Tokenizer.from_str(json.dumps(settings))
        return partial(_encode, tokeniser.compile() if hasattr(tokeniser, "compile") else tokeniser, file)
    except Exception as error:  # Before its version 1, the library raises no narrower kind.
        raise _unusable(file, error) from error


def tokeniser_settings(model: Path) -> dict[str, str]:
    """Stands for what the tokeniser beside a model does. Its text would differ with the library that saved it."""
    file = tokeniser_file(model)
    if file is None:
        return {}
    try:
        ids = _read(file)(NATURAL_TEXT + _AWKWARD_TEXT)
    except UsageError:
        return {TOKENISER_FILE: "unusable"}
    settings = json.loads(file.read_bytes())
    added = {token["content"]: token["id"] for token in settings.get("added_tokens") or []}
    stated = [settings["model"]["vocab"], added, ids]
    return {TOKENISER_FILE: hashlib.sha256(json.dumps(stated, sort_keys=True).encode()).hexdigest()[:8]}


def _encode(tokeniser: Any, file: Path, text: str) -> list[int]:
    try:
        plain: list[int] = tokeniser.encode(text, add_special_tokens=False).ids
        marked: list[int] = tokeniser.encode(text).ids
    except Exception as error:
        raise _unusable(file, error) from error
    return without_end(plain, marked)


def without_end(plain: list[int], marked: list[int]) -> list[int]:
    """Keeps the tokens that `marked` has before a text's `plain` ones, and drops those after."""
    for start in range(len(marked) - len(plain) + 1):
        if marked[start : start + len(plain)] == plain:
            return marked[: start + len(plain)]
    return plain


def _unusable(file: Path, error: Exception) -> UsageError:
    cause = str(error).partition("\n")[0].rstrip(".")
    return UsageError(f"{shown(file)} is not a usable tokeniser: {cause}.", "Replace it with the model's own.")
