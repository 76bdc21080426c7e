"""What dgcloud needs of a build of llama.cpp, and where it keeps one for this computer."""

from pathlib import Path

from dgcloud.cache import cache_folder

FUNCTIONS = (
    "ggml_backend_dev_backend_reg",
    "ggml_backend_dev_count",
    "ggml_backend_dev_get",
    "ggml_backend_dev_name",
    "ggml_backend_dev_type",
    "ggml_backend_load_all_from_path",
    "ggml_backend_reg_get_proc_address",
    "ggml_threadpool_params_default",
    "llama_attach_threadpool",
    "llama_backend_init",
    "llama_batch_get_one",
    "llama_context_default_params",
    "llama_decode",
    "llama_free",
    "llama_get_logits_ith",
    "llama_get_memory",
    "llama_init_from_model",
    "llama_log_set",
    "llama_memory_clear",
    "llama_memory_seq_rm",
    "llama_model_default_params",
    "llama_model_free",
    "llama_model_get_vocab",
    "llama_model_load_from_splits",
    "llama_n_batch",
    "llama_n_ctx",
    "llama_n_threads",
    "llama_n_ubatch",
    "llama_set_n_threads",
    "llama_synchronize",
    "llama_vocab_n_tokens",
)
"""Those that both the host's engine and the harness call."""
MOVED_REMEDY = "Name another build: b6191 to b9222 are known to work. A newer one may need a newer dgcloud."
LOAD_ORDER = "load-order.txt"
"""A file in a build's folder, with a library on each line. Those that were not copied have whole paths."""


def folder_of(digest: str) -> Path:
    return cache_folder() / "host-builds" / digest
