"""GGUF models on real builds of llama.cpp, on the host."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import tomli_w

from dgcloud.apk.builds import files, for_host
from dgcloud.host.engines.llama_interface import folder_of
from dgcloud.host.execution import execute
from tests.support.android import bench
from tests.support.language import gguf_models, llama_builds
from tests.support.language import llama_cases as cases
from tests.support.language.gguf_models import TOKENS

TIMING = bench.BRIEF_TIMING | {"num_runs": 3, "paired_blocks": 6}
ROOT = Path(__file__).parents[2]


def configure(folder, models, host=None, **tables):
    runtimes = {"llama.cpp": {"host": str(host or llama_builds.host_build())}}
    config = {"models": models, "timing": TIMING, "runtimes": runtimes, **tables}
    (folder / "dgcloud.toml").write_text(tomli_w.dumps(config))


def test_a_whole_model_and_a_split_one_choose_numpys_tokens_and_an_abort_fails_one_cell(project):
    aborting = cases.entry("aborting", gguf_models.aborting(project / "aborting.gguf")) | {"preflight": False}
    entries = [*cases.entries(project), aborting, cases.entry("after", "whole.gguf")]
    bundle = bench.plan(project, entries, timing=TIMING, runtimes=cases.builds())
    cells = [record for record in execute(bundle) if record.type == "cell"]

    cases.assert_generated(cells, bundle.plan)
    assert cells[0].runtime_version == f"build-{files.digest_of(llama_builds.host_build())}"
    assert [cell.status for cell in cells[3:]] == ["failed", "ok"]
    assert "SIGABRT" in cells[3].error
    assert "n_expert_used <= hparams.n_expert" in cells[3].error
    assert str(llama_builds.host_build()) not in bundle.plan_path.read_text()


def test_every_generation_starts_from_the_same_recurrent_state(project):
    model = gguf_models.mamba(project / "mamba.gguf")
    entries = [cases.entry(f"at{depth}", model, depth=depth) | {"preflight": False} for depth in (0, 10)]
    folder = bench.plan(project, entries, runtimes=cases.builds()).folder
    script = [sys.executable, "-m", "tests.support.host.generations", folder]
    shallow, deep = json.loads(subprocess.run(script, cwd=ROOT, stdout=subprocess.PIPE, check=True).stdout)
    assert shallow == [shallow[0]] * 3
    assert deep == [deep[0]] * 3 != shallow


def test_text_is_tokenised_by_the_models_own_tokeniser_with_a_start_and_no_end(project):
    model = gguf_models.llama(project / "net.gguf", tokeniser=True)
    entries = [cases.entry("written", model, prompt="a cat!"), {"name": "natural", "file": "net.gguf"}]
    written, natural = (
        each.generation for each in bench.plan(project, entries, runtimes=cases.builds()).plan.workloads
    )
    assert [TOKENS[token] for token in written.prompt] == ["<s>", "▁a", "▁cat", "<0x21>"]
    assert (natural.has_natural_text, len(natural.prompt), natural.new_tokens) == (True, 128, 64)


def test_two_builds_in_one_process_each_use_their_own_kernels():
    digests = [for_host.install(llama_builds.host_build(each), "") for each in (llama_builds.NEW, llama_builds.OLD)]
    script = """
import ctypes, sys
from dgcloud.host.engines.llama_library import library
for llama in list(map(library, sys.argv[1:])):
    functions = llama.llama_decode, llama.ggml_backend_dev_name, llama.cpu_function("ggml_threadpool_new", None)
    for address in (ctypes.cast(function, ctypes.c_void_p).value for function in functions):
        for line in open("/proc/self/maps"):
            if int(line.split("-")[0], 16) <= address < int(line.split()[0].split("-")[1], 16):
                print(line.split(maxsplit=5)[5], end="")
"""
    done = subprocess.run(
        [sys.executable, "-c", script, *digests], cwd=ROOT, capture_output=True, text=True, check=True
    )
    names = ("libllama.so", "libggml-base.so", "libggml-cpu.so")
    assert done.stdout.splitlines() == [str(folder_of(digest) / name) for digest in digests for name in names]


def test_the_cpu_variant_that_a_build_chose_is_reported(project, cli):
    entry = cases.entry("net", gguf_models.llama(project / "net.gguf")) | {"preflight": False}
    configure(project, [entry], llama_builds.with_cpu_variant(project / "build"))
    (result,) = json.loads(cli("submit", "--json").stdout)["results"]
    assert (result["backend"]["observed"], result["backend"]["detail"]) == ("cpu", "armv8.2_1")


def test_compare_interleaves_two_builds(project, cli):
    configure(project, [cases.entry("net", gguf_models.llama(project / "net.gguf"))])
    for number in (llama_builds.OLD, llama_builds.NEW):
        (project / f"b{number}").symlink_to(llama_builds.host_build(number))
    done = cli("compare", "--library", "llama.cpp=b8646", "--library", "llama.cpp=b9222", "--json")
    assert done.returncode == 0, done.stderr
    run = json.loads(done.stdout)
    versions = [result["conditions"]["runtime_version"] for result in run["results"]]
    assert versions == [f"build-{files.digest_of(project / name)}" for name in ("b8646", "b9222")]
    assert [side["library"] for side in run["comparison"]] in (["b8646", "b9222"], ["b9222", "b8646"])
    assert len(run["results"][1]["pairs"][0]["blocks"]) == 6
    assert run["results"][1]["agreement"]["top1"] == 1


def test_a_build_that_git_holds_takes_turns_with_its_earlier_self(project, git, cli):
    configure(project, [cases.entry("net", gguf_models.llama(project / "net.gguf").name)], host="build")
    shutil.copytree(llama_builds.host_build(llama_builds.OLD) / "lib", project / "build", symlinks=True)
    git.commit()
    before = files.digest_of(project / "build")
    shutil.rmtree(project / "build")
    shutil.copytree(llama_builds.host_build() / "lib", project / "build", symlinks=True)
    (result,) = json.loads(cli("submit", "--against", "HEAD", "--json").stdout)["results"]
    assert result["pairs"][0]["changes"] == [f"library on the host {before} -> {files.digest_of(project / 'build')}"]


def test_a_build_in_a_clone_that_lacks_the_revision_is_taken_as_it_is(project, git, cli, tmp_path_factory):
    clone = tmp_path_factory.mktemp("clone")
    subprocess.run(["git", "init", "-q", "-b", "master", clone], check=True)
    shutil.copytree(llama_builds.host_build() / "lib", clone / "build/bin", symlinks=True)
    configure(project, [cases.entry("net", gguf_models.llama(project / "net.gguf").name)], host=clone / "build/bin")
    git.commit()
    gguf_models.llama(project / "net.gguf", kind="Q8_0")
    done = cli("submit", "--against", "main", "--dry-run")
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("fault", ["architecture", "moved", "missing"])
def test_what_the_hosts_build_cannot_run_says_why(project, cli, fault):
    model = gguf_models.llama(project / "net.gguf", architecture="vicuna9" if fault == "architecture" else "llama")
    host = project / "build"
    if fault == "moved":
        llama_builds.with_moved_parameters(host)
    else:
        shutil.copytree(llama_builds.host_build() / "lib", host, symlinks=True)
    if fault == "missing":
        engine = (host / "libllama.so").resolve()
        engine.write_bytes(engine.read_bytes().replace(b"llama_batch_get_one\0", b"llama_batch_get_two\0"))
    configure(project, [cases.entry("net", model)], host)
    done = cli("submit")
    causes = {
        "architecture": "does not know the architecture 'vicuna9'",
        "moved": "were set to [256, 128, 128, 1], and read [256, 128, 7, 1]",
        "missing": "an interface that dgcloud does not know: it has no llama_batch_get_one",
    }
    assert done.returncode == 2, done.stderr
    assert causes[fault] in " ".join(done.stderr.split())


def test_the_default_gate_passes_a_quantisation_and_not_a_corrupted_one(project, cli):
    gguf_models.llama(project / "base.gguf", tokeniser=True)
    gguf_models.llama(project / "sound.gguf", kind="Q8_0", tokeniser=True)
    gguf_models.llama(project / "corrupted.gguf", kind="Q4_0", tokeniser=True, edit=gguf_models.CORRUPTIONS["empty"])
    gguf_models.llama(project / "endless.gguf", tokeniser=True, keys={"tokenizer.ggml.eos_token_id": 100})
    generate = {"prompt_tokens": 16, "new_tokens": 8}
    names = ("sound", "corrupted", "endless")
    entries = [{"file": f"{name}.gguf", "baseline": "base.gguf", "generate": generate} for name in names]
    configure(project, entries)
    assert cli("submit").returncode == 0
    verdict = json.loads(cli("gate", "--json").stdout)
    outcomes = {
        cell["model"]: check["outcome"]
        for cell in verdict["cells"]
        for check in cell["checks"]
        if check["name"] == "agreement"
    }
    held = [cell["model"] for cell in verdict["cells"] for check in cell["checks"] if check["name"] == "settings"]
    assert held == ["endless"]
    assert outcomes["sound"] == "pass"
    assert outcomes["corrupted"] in ("regression", "inconclusive")
    assert verdict["outcome"] != "pass"
