"""GGUF as a format, and the builds of llama.cpp: what is refused before any upload, and the weights test."""

import shutil
import struct
import zipfile
from types import SimpleNamespace

import gguf
import numpy as np
import pytest
import tomli_w

from dgcloud.apk import native
from dgcloud.apk.builds import for_phones
from dgcloud.errors import UsageError
from dgcloud.progress import Progress
from dgcloud.schema.devices import Device
from dgcloud.suite.config.reading import load_config
from dgcloud.suite.fingerprint import version_digest
from dgcloud.suite.loading import load_suite
from dgcloud.suite.models import model_files
from dgcloud.suite.models.formats import detect
from dgcloud.suite.models.graphs.by_name import is_copied
from dgcloud.suite.models.graphs.training import compare_weights
from dgcloud.suite.models.portability import check_release
from dgcloud.suite.planning import make_plans
from dgcloud.suite.request import SuiteRequest
from tests.support.language import gguf_models, llama_builds
from tests.support.language.gguf_models import llama, llama_weights


def refusal(call, *arguments):
    with pytest.raises(UsageError) as raised:
        call(*arguments)
    return f"{raised.value.cause} {raised.value.remedy}"


def configure(folder, builds, **keys):
    tables = {"models": [{"file": "net.gguf", **keys}], "runtimes": {"llama.cpp": builds}}
    (folder / "dgcloud.toml").write_text(tomli_w.dumps(tables))


def planned(folder, for_phones=True):
    suite = load_suite(SuiteRequest(cwd=folder))
    return make_plans(suite, folder / "plans", for_phones=for_phones, progress=Progress()).bundles[0].plan


def test_a_file_that_is_cut_off_anywhere_is_refused(tmp_path):
    content = llama(tmp_path / "whole.gguf", kind="Q4_0", tokeniser=True).read_bytes()
    assert detect(tmp_path / "whole.gguf").readers == ["llama.cpp"]
    for size in (4, 6, 12, 24, 50, 300, 2000, 6000, len(content) // 2, len(content) - 1):
        (tmp_path / "cut.gguf").write_bytes(content[:size])
        assert "cut.gguf is cut off" in refusal(detect, tmp_path / "cut.gguf"), size


def test_a_split_model_needs_every_part_whole_and_is_named_by_its_first(tmp_path):
    first = llama(tmp_path / "net.gguf", split_max_tensors=8)
    _, second, third = sorted(tmp_path.iterdir())
    companions = model_files.companions(first, detect(first), "net")
    assert list(companions.values()) == [second, third]
    assert len(detect(first).weights(first, companions).tensors) == len(llama_weights())
    assert "is part 2 of 3" in refusal(detect, second)
    third.write_bytes(third.read_bytes()[:-1])
    assert f"{third.name} is cut off" in refusal(model_files.companions, first, detect(first), "net")
    third.unlink()
    assert f"{third.name} does not exist" in refusal(model_files.companions, first, detect(first), "net")


def test_a_file_that_is_no_language_model_is_named_for_what_it_is(tmp_path):
    assert "a multimodal projector" in refusal(detect, llama(tmp_path / "mmproj.gguf", architecture="clip"))


def test_a_type_that_is_newer_than_the_package_is_no_damage(tmp_path):
    path = llama(tmp_path / "net.gguf", kind="Q8_0")
    field = gguf.GGUFReader(path, "r+").tensors[0].field
    field.parts[-2][0] = 250
    assert (detect(path).precision(path), detect(path).weights(path, {})) == ("quantised", None)


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"mmap": False}, "always memory-mapped"),
        ({"stateful": True}, "runs only as a language model"),
        ({"method": "prefill"}, "llama.cpp has no methods"),
        ({"generate": {"depth": 600}}, "and the model has 512"),
        ({"generate": {"prompt": [9999]}}, "the vocabulary only 288"),
        ({"reference": "host"}, "needs a build of llama.cpp for this computer"),
    ],
)
def test_what_a_gguf_model_cannot_do_is_refused(project, keys, cause):
    llama(project / "net.gguf")
    configure(project, {"archive": str(llama_builds.archive())}, **keys)
    assert cause in refusal(planned, project)


def test_with_no_build_named_the_message_says_what_to_download(project, cli):
    llama(project / "net.gguf")
    assert cli("init", "net.gguf").returncode == 0
    assert '[runtimes."llama.cpp"]\n# archive = ' in (project / "dgcloud.toml").read_text()
    assert "llama-bNNNN-bin-android-arm64.tar.gz from https://" in refusal(planned, project)
    assert 'host = "FOLDER"' in refusal(planned, project, False)


def test_an_architecture_that_the_archive_lacks_is_refused_without_a_hosts_build(project):
    llama(project / "net.gguf", architecture="vicuna9")
    configure(project, {"archive": str(llama_builds.archive())})
    assert "'vicuna9', which" in refusal(planned, project)
    llama(project / "net.gguf")
    assert planned(project).workloads[0].reference is None


def test_each_runtime_takes_only_its_own_keys(project):
    for runtime, key in (("llama.cpp", "aar"), ("llama.cpp", "version"), ("onnx", "archive"), ("onnx", "host")):
        (project / "dgcloud.toml").write_text(tomli_w.dumps({"runtimes": {runtime: {key: "x"}}}))
        assert f"{key} is not for {runtime}" in refusal(load_config, None, project)


def test_an_acceptance_holds_the_build_that_ships_whichever_this_computer_has(project):
    def digest(**builds):
        configure(project, {key: str(path) for key, path in builds.items()})
        config = load_config(None, project)
        return version_digest(config.entries[0], config)

    llama(project / "net.gguf")
    new, old = llama_builds.host_build(), llama_builds.host_build(llama_builds.OLD)
    assert digest(archive=llama_builds.archive(), host=new) == digest(archive=llama_builds.archive(), host=old)
    assert digest(host=new) != digest(host=old)


def for_machine(libraries, number):
    return {name: content[:18] + struct.pack("<H", number) + content[20:] for name, content in libraries.items()}


def as_folder(libraries, folder):
    folder.mkdir(parents=True)
    for name, content in libraries.items():
        (folder / name).write_bytes(content)
    return folder


FAULTS = {
    "is for armeabi-v7a, and dgcloud supports only": lambda files: for_machine(files, 40),
    "holds no libllama.so": lambda files: {"libggml.so": files["libggml.so"]},
    "lacks libggml-cpu.so.0, which libggml.so needs": lambda files: {k: v for k, v in files.items() if "cpu" not in k},
    "libggml.so is cut off": lambda files: files | {"libggml.so": files["libggml.so"][:9000]},
    "has no llama_get_memory: dgcloud does not support": lambda files: (
        files | {"libllama.so": files["libllama.so"].replace(b"llama_get_memory\0", b"llama_get_memoir\0")}
    ),
}


@pytest.mark.parametrize("cause", FAULTS)
def test_a_build_that_no_phone_could_load_is_refused(tmp_path, cause):
    folder = as_folder(FAULTS[cause](llama_builds.android_libraries()), tmp_path / "build")
    assert cause in refusal(for_phones.as_aar, folder)


def test_a_build_for_linux_a_cut_off_archive_and_one_for_other_devices_are_refused(tmp_path):
    assert "is for Linux, not Android" in refusal(for_phones.as_aar, llama_builds.host_build())
    cut = shutil.copy(llama_builds.archive(), tmp_path / "cut.tar.gz")
    cut.write_bytes(cut.read_bytes()[:300_000])
    assert "is cut off" in refusal(for_phones.as_aar, cut)
    for abis in ([], ["arm64-v8a"]):
        said = refusal(native.require_a_build, llama_builds.archive(), [Device(id="p", name="", abis=abis)], "set")
        assert "is for x86_64, and its devices need arm64-v8a" in said


def test_only_the_engine_and_its_back_ends_are_packed_even_those_for_a_hexagon(tmp_path):
    libraries = for_machine(llama_builds.android_libraries(), 183)
    libraries |= for_machine({"libggml-htp-v79.so": libraries["libggml-blas.so"]}, 164)
    as_folder(libraries, tmp_path / "build/lib")
    with zipfile.ZipFile(for_phones.as_aar(tmp_path / "build")) as aar:
        packed = {name for name in aar.namelist() if name.startswith("jni/")}
    assert packed == {f"jni/arm64-v8a/{name}" for name in libraries.keys() - {"libllama-common.so"}}


def change(tmp_path, before, after):
    paths = [llama(tmp_path / f"{name}.gguf", **options) for name, options in (("a", before), ("b", after))]
    return compare_weights(*(detect(path).weights(path, {}) for path in paths))


def moved(share, *, norms):
    random = np.random.default_rng(1)
    return {
        name: values + (norms or values.ndim > 1) * random.normal(0, share * values.std(), values.shape).astype("f4")
        for name, values in llama_weights().items()
    }


@pytest.mark.parametrize("kind", ["F32", "BF16", "Q8_0", "Q5_1", "Q4_0", "Q4_1", "MXFP4"])
def test_a_quantisation_is_no_training_and_a_fine_tune_is(tmp_path, kind):
    assert change(tmp_path, {}, {"kind": kind}) == "untrained"
    assert change(tmp_path, {"kind": "Q8_0"}, {"kind": kind}) == "untrained"
    assert change(tmp_path, {}, {"kind": kind, "weights": moved(0.01, norms=True)}) == "trained"
    assert change(tmp_path, {"kind": kind}, {"kind": kind, "weights": llama_weights(seed=1)}) == "trained"


def test_a_merged_adapter_is_training_although_it_leaves_the_norms(tmp_path):
    assert change(tmp_path, {}, {"weights": moved(0.02, norms=False)}) == "trained"


@pytest.mark.parametrize("baseline", ["F16", "Q4_0"])
@pytest.mark.parametrize("fault", gguf_models.CORRUPTIONS)
def test_a_corrupted_quantisation_is_never_taken_for_training(tmp_path, fault, baseline):
    corrupted = {"kind": "Q4_0", "edit": gguf_models.CORRUPTIONS[fault]}
    assert change(tmp_path, {"kind": baseline}, corrupted) == "rearranged"


def stated(path, **options):
    path = llama(path, tokeniser=True, **options)
    return detect(path).stated_settings(path)


@pytest.mark.parametrize(
    "options",
    [
        {"kind": "Q4_0", "keys": {"general.file_type": 2}},
        {"split_max_tensors": 8},
        {"keys": {"llama.rope.freq_base": 10_000, "llama.attention.key_length": 32}},
        {"keys": {"tokenizer.ggml.eos_token_id": 2, "tokenizer.ggml.padding_token_id": 0}},
    ],
)
def test_a_sound_conversion_states_the_same_settings(tmp_path, options):
    assert stated(tmp_path / "after.gguf", **options) == stated(tmp_path / "before.gguf")


@pytest.mark.parametrize("key", ["llama.rope.freq_base", "tokenizer.ggml.eos_token_id", "tokenizer.chat_template"])
def test_an_edited_key_is_another_setting(tmp_path, key):
    assert stated(tmp_path / "after.gguf", keys={key: 100}) == stated(tmp_path / "before.gguf") | {key: "100"}


def test_two_swapped_tokens_are_another_setting(tmp_path, monkeypatch):
    before = stated(tmp_path / "before.gguf")
    monkeypatch.setattr(gguf_models, "TOKENS", [*gguf_models.TOKENS[:-2], *gguf_models.TOKENS[:-3:-1]])
    after = stated(tmp_path / "after.gguf")
    assert [key for key in before if before[key] != after[key]] == ["tokenizer.ggml.tokens"]


def test_a_missing_archive_is_not_called_an_older_release():
    notices = []
    progress = Progress()
    progress.notice = notices.append
    library = SimpleNamespace(runtime="llama.cpp", label="without an archive", settings=SimpleNamespace(aar=None))
    check_release("net.gguf", None, library, progress)
    assert notices == []


def test_a_written_prompt_that_is_too_long_is_to_be_shortened(tmp_path):
    llama(tmp_path / "net.gguf")
    configure(tmp_path, {"host": str(llama_builds.host_build())}, generate={"prompt": [5] * 600})
    assert "Shorten `prompt`" in refusal(planned, tmp_path, False)


@pytest.mark.parametrize(("kind", "share", "wanted"), [("Q4_0", 0, True), ("Q4_1", 0, False), ("Q4_0", 0.001, False)])
def test_weights_are_copied_only_if_their_types_and_values_are_equal(tmp_path, kind, share, wanted):
    before = llama(tmp_path / "a.gguf", kind="Q4_0")
    after = llama(tmp_path / "b.gguf", moved(share, norms=False), kind, keys={"general.file_type": 2})
    assert is_copied(*(detect(path).weights(path, {}) for path in (before, after))) == wanted


@pytest.mark.parametrize(
    ("keys", "values_a_token"),
    [
        ({}, 2 * (64 + 64)),
        ({"attention.head_count_kv": 1}, 2 * (32 + 32)),
        ({"attention.head_count_kv": [0, 2]}, 64 + 64),
        ({"attention.key_length": 48, "attention.value_length": 16}, 2 * (96 + 32)),
        ({"attention.key_length_swa": 8, "attention.value_length_swa": 8}, 2 * (16 + 16)),
        ({"attention.head_count_kv": 1, "attention.key_length": 40, "attention.kv_lora_rank": 32}, 2 * 40),
        ({"attention.shared_kv_layers": 1}, 64 + 64),
        ({"full_attention_interval": 2}, 64 + 64),
    ],
)
def test_the_memory_that_a_model_needs_includes_llama_cpps_cache(tmp_path, keys, values_a_token):
    """It has two layers, each with two heads of 32. The cache has room for a multiple of 256 tokens, in float16."""
    path = llama(tmp_path / "net.gguf", keys={f"llama.{key}": value for key, value in keys.items()})
    generate = {"prompt": [1], "new_tokens": 2, "depth": 300}
    configure(tmp_path, {"archive": str(llama_builds.archive())}, generate=generate, preflight=False)
    (workload,) = planned(tmp_path).workloads
    assert workload.resident_bytes == path.stat().st_size + 512 * values_a_token * 2


def test_a_recurrent_model_has_no_cache_that_grows(tmp_path):
    path = gguf_models.mamba(tmp_path / "net.gguf")
    configure(tmp_path, {"archive": str(llama_builds.archive())}, preflight=False)
    assert planned(tmp_path).workloads[0].resident_bytes == path.stat().st_size
