"""Sizes llama.cpp's KV cache from a GGUF file's keys. Where they leave a doubt, it errs low."""

from collections.abc import Callable

_VALUE_BYTES = 2
"""The cache is in float16."""
_MAX_LAYERS = 512
"""llama.cpp's own limit."""


def cache_bytes_per_token(integers: Callable[[str], list[int]]) -> int:
    """`integers` reads one of the architecture's keys: one number, one for each layer, or none.

    A layer with a sliding window counts in full, as llama.cpp gives it a whole cache by default.
    """

    def least(*keys: str) -> int:
        return min((number for key in keys for number in integers(key)), default=0)

    heads = integers("attention.head_count")
    if not any(heads):
        return 0
    usual_size = least("embedding_length") // max(heads)
    key_size = least("attention.key_length", "attention.key_length_swa") or usual_size
    value_size = least("attention.value_length", "attention.value_length_swa") or usual_size
    if least("attention.kv_lora_rank"):  # Latent attention can read its values from its keys.
        value_size = 0

    layers = min(least("block_count"), _MAX_LAYERS)
    cached_heads = integers("attention.head_count_kv") or heads
    if len(cached_heads) == 1:
        cached_heads = cached_heads * layers
    own_layers = max(0, layers - least("attention.shared_kv_layers") - least("nextn_predict_layers"))
    interval = least("full_attention_interval") or 1  # The layers between are recurrent.
    return sum(cached_heads[interval - 1 : own_layers : interval]) * (key_size + value_size) * _VALUE_BYTES
