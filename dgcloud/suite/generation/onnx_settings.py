"""What the files that exporters write beside an ONNX decoder say of it."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dgcloud.host.signature import Signature, TensorSpec

GENAI_CONFIG = "genai_config.json"
TRANSFORMERS_CONFIG = "config.json"

_MAX_BYTES = 1 << 20
_CONTEXT_KEYS = ("max_target_positions", "n_positions", "max_position_embeddings", "max_seq_len", "n_ctx")
_USUAL_OUTPUTS = (("past_key_values", "present"), ("past_key_value", "present"), ("past", "present"))


@dataclass(frozen=True)
class OnnxSettings:
    head_size: int | None = None
    context: int | None = None
    inputs: Mapping[str, str] = field(default_factory=dict)
    outputs: Mapping[str, str] = field(default_factory=dict)
    """With `inputs`, the names in genai_config.json, by its keys. In a name, %d stands for a layer's number."""

    def input_name(self, usual: str) -> str:
        return self.inputs.get(usual, usual)

    def output_name(self, usual: str) -> str:
        return self.outputs.get(usual, usual)

    def outputs_for(self, name: str) -> list[str]:
        """Lists what the output that replaces a cache's input may be called. Any other input has none."""
        outputs = [present + name.removeprefix(past) for past, present in _USUAL_OUTPUTS if name.startswith(past)]
        for key, layer in self._cache_keys(name).items():
            template = self.outputs.get(key.replace("past", "present"))
            usual = f"present.%d.{'value' if 'value' in key else 'key'}"
            outputs.insert(0, (template or usual).replace("%d", layer))
        return outputs

    def is_cache(self, spec: TensorSpec) -> bool:
        """Whether an input is part of the cache. A count, such as `past_sequence_length`, is not."""
        return spec.dtype not in ("int32", "int64") and bool(self.outputs_for(spec.name))

    def attends_to_encoder(self, name: str) -> bool:
        return any(re.search("encoder|cross", word) for word in (name, *self._cache_keys(name)))

    def is_decoder(self, signature: Signature) -> bool:
        """Whether it takes tokens and a cache."""
        names = [spec.name for spec in signature.inputs]
        return self.input_name("input_ids") in names and any(map(self.is_cache, signature.inputs))

    def _cache_keys(self, name: str) -> dict[str, str]:
        """Finds the keys whose template fits an input's name, each with the layer's number."""
        usual = {"past_key_names": "past_key_values.%d.key", "past_value_names": "past_key_values.%d.value"}
        templates = {key: text for key, text in {**usual, **self.inputs}.items() if "past" in key and "%d" in text}
        matches = {key: re.fullmatch(re.escape(text).replace("%d", r"(\d+)"), name) for key, text in templates.items()}
        return {key: found[1] for key, found in matches.items() if found}


def settings_beside(model: Path) -> OnnxSettings:
    """Reads what it can. Where a missing value is needed, the error names the file."""
    genai = _table(_read(model.with_name(GENAI_CONFIG)), "model")
    decoder = _table(genai, "decoder")
    return OnnxSettings(
        head_size=_size(decoder, "head_size"),
        context=_size(genai, "context_length") or _transformers_context(_read(model.with_name(TRANSFORMERS_CONFIG))),
        inputs=_names(_table(decoder, "inputs")),
        outputs=_names(_table(decoder, "outputs")),
    )


def _transformers_context(config: Mapping[str, Any]) -> int | None:
    text_model = _table(config, "decoder") or _table(config, "text_config") or config
    # Scaled rotary positions reach further than the length that is stated, and relative ones have no end.
    if text_model.get("rope_scaling") or "relative_attention_num_buckets" in text_model:
        return None
    return next(filter(None, (_size(text_model, key) for key in _CONTEXT_KEYS)), None)


def _read(path: Path) -> Mapping[str, Any]:
    try:
        if not path.is_file() or path.stat().st_size > _MAX_BYTES:
            return {}
        content = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError):
        return {}
    return content if isinstance(content, dict) else {}


def _table(table: Mapping[str, Any], key: str) -> Mapping[str, Any]:
    value = table.get(key)
    return value if isinstance(value, dict) else {}


def _size(table: Mapping[str, Any], key: str) -> int | None:
    value = table.get(key)
    return value if isinstance(value, int) and value > 0 else None


def _names(table: Mapping[str, Any]) -> dict[str, str]:
    return {key: name for key, name in table.items() if isinstance(name, str)}
