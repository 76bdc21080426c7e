"""SmolLM2-135M-Instruct from Hugging Face, as a GGUF in float16. Run as a module, this downloads it."""

import json
from pathlib import Path

import gguf
import ml_dtypes
import numpy as np
import pytest

from tests.support import needs
from tests.support.phone.workshop import cached

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPT = "The capital of France is"
TOKENS = [7042, 30, 7042, 314, 260, 3995, 2240, 281, 4649, 284, 260, 3575, 282, 260, 3432, 6151]
"""What PyTorch chooses after `PROMPT`."""
_FILES = ("config.json", "tokenizer.json", "model.safetensors")


def smol_gguf():
    """Tests have no network, so this skips unless the model has been downloaded."""
    needs.modules("huggingface_hub")
    from huggingface_hub import try_to_load_from_cache

    files = [try_to_load_from_cache(REPOSITORY, name) for name in _FILES]
    if not all(isinstance(file, str) for file in files):
        pytest.skip("needs `python -m tests.support.language.smol`")
    return cached("smol", [Path(__file__)], lambda out: _convert(*map(Path, files), out / "smol.gguf")) / "smol.gguf"


def _convert(config_file, tokeniser_file, weights_file, path):
    config = json.loads(config_file.read_bytes())
    writer = gguf.GGUFWriter(path, "llama")
    for key, add in {
        "num_hidden_layers": writer.add_block_count,
        "max_position_embeddings": writer.add_context_length,
        "hidden_size": writer.add_embedding_length,
        "intermediate_size": writer.add_feed_forward_length,
        "num_attention_heads": writer.add_head_count,
        "num_key_value_heads": writer.add_head_count_kv,
        "rope_theta": writer.add_rope_freq_base,
        "rms_norm_eps": writer.add_layer_norm_rms_eps,
    }.items():
        add(config[key])
    _add_tokeniser(writer, tokeniser_file)
    own_names = gguf.TensorNameMap(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    head_size = config["hidden_size"] // config["num_attention_heads"]
    for name, stored in gguf.utility.SafetensorsLocal(weights_file).tensors.items():
        values = stored.mmap_bytes().view(ml_dtypes.bfloat16).reshape(stored.shape)
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            values = values[_paired_rows(len(values), head_size)]
        own_name = own_names.get_name(name.removesuffix(".weight"))
        writer.add_tensor(f"{own_name}.weight", values.astype(np.float16 if values.ndim > 1 else np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _paired_rows(count, head_size):
    """Transformers rotates a head's first half against its second, and llama.cpp each row against the next."""
    heads, within = np.divmod(np.arange(count), head_size)
    return heads * head_size + within // 2 + within % 2 * (head_size // 2)


def _add_tokeniser(writer, file):
    ids = json.loads(file.read_bytes())["model"]["vocab"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list([token for token, _ in sorted(ids.items(), key=lambda item: item[1])])
    gguf.SpecialVocab(file.parent, load_merges=True).add_to_gguf(writer, quiet=True)


if __name__ == "__main__":
    from huggingface_hub import snapshot_download

    print(snapshot_download(REPOSITORY, allow_patterns=list(_FILES)))
