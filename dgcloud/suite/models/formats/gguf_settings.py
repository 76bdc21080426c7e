"""Which of a GGUF file's keys decide what the model writes. Converters differ in what else they state."""

from collections.abc import Mapping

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
