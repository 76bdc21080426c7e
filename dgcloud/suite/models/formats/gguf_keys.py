"""What a GGUF file's keys say: the size of the KV cache, and the settings that decide what the model writes."""

from collections.abc import Callable, Mapping

_VALUE_BYTES = 2
"""The cache is in float16."""
_MAX_LAYERS = 512
"""llama.cpp's own limit."""
_SIZES = ("vocab_size", "block_count", "embedding_length", "feed_forward_length", "key_length", "value_length")
"""The tensors' shapes fix these, and llama.cpp refuses a file in which they are wrong."""
_UNUSED_IN_GENERATION = ("padding_token_id", "seperator_token_id", "mask_token_id", "cls_token_id", "add_sep_token")
_DEFAULTS = {"freq_base": "10000", "add_eos_token": "false", "pre": "'default'", "causal": "true"}
_SENTENCEPIECE_DEFAULTS = {
    "add_bos_token": "true",
    "add_space_prefix": "true",
    "unknown_token_id": "0",
    "bos_token_id": "1",
    "eos_token_id": "2",
}


def cache_bytes_per_token(integers: Callable[[str], list[int]]) -> int:
    """Sizes llama.cpp's KV cache. Where the keys leave a doubt, it errs low.

    `integers` reads one of the architecture's keys: one number, one for each layer, or none. A layer with a sliding
    window counts in full, as llama.cpp gives it a whole cache by default.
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


def settings_among(keys: Mapping[str, str], architecture: str | None) -> dict[str, str]:
    """Returns the keys of the architecture and the tokeniser, but for those that only state llama.cpp's default."""
    defaults = dict(_DEFAULTS)
    if keys.get("tokenizer.ggml.model") == "'llama'":
        defaults |= _SENTENCEPIECE_DEFAULTS
    settings = {}
    for key, value in keys.items():
        name = key.rpartition(".")[2]
        is_idle = name in _SIZES or name in _UNUSED_IN_GENERATION or defaults.get(name) == value
        if key.startswith((f"{architecture}.", "tokenizer.")) and not is_idle:
            settings[key] = value
    return settings
