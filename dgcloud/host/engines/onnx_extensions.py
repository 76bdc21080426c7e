"""onnxruntime-extensions, registered only for the models that use it, so that no other's load time includes it."""

import importlib
import importlib.util
from pathlib import Path
from typing import Any

from dgcloud.host.engines.onnx_domains import EXTENSIONS, special_operators

_MODULE = "onnxruntime_extensions"


class Extensions:
    def __init__(self) -> None:
        self._libraries: dict[Path, str | None] = {}

    def prepare(self, model: Path) -> None:
        """Without the package, the load fails, and its cause says what to install."""
        if model not in self._libraries:
            is_usable = importlib.util.find_spec(_MODULE) and special_operators(model) & EXTENSIONS
            self._libraries[model] = importlib.import_module(_MODULE).get_library_path() if is_usable else None

    def register(self, model: Path, options: Any) -> None:
        if library := self._libraries.get(model):
            options.register_custom_ops_library(library)
