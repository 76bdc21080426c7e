"""GGUF models through the real APK, on builds of llama.cpp for Linux that pass for Android's."""

import zipfile

import pytest
import tomli_w

from dgcloud.apk.beside import Capacity
from dgcloud.apk.builds import files
from dgcloud.host.execution import execute
from dgcloud.logs.agreement import agreement_of
from dgcloud.progress import Progress
from dgcloud.suite.comparing import as_comparison
from dgcloud.suite.loading import load_suite
from dgcloud.suite.planning import make_plans
from dgcloud.suite.request import SuiteRequest
from tests.android.test_libraries import assert_two_native_files
from tests.support.android import bench
from tests.support.language import gguf_models, llama_builds, smol
from tests.support.language import llama_cases as cases
from tests.support.phone.choice import art_or_robolectric

pytestmark = pytest.mark.android

TIMING = bench.BRIEF_TIMING | {"num_runs": 3, "paired_blocks": 6}


def test_models_choose_numpys_tokens_and_a_recurrent_one_the_hosts(tmp_path):
    mamba = gguf_models.mamba(tmp_path / "mamba.gguf")
    entries = [*cases.entries(tmp_path), *(cases.entry(f"at{depth}", mamba, depth=depth) for depth in (0, 10))]
    bundle = bench.plan(tmp_path, entries, timing=TIMING, runtimes=cases.builds())
    for workload in bundle.plan.workloads:  # Each check then rewinds, and generates again.
        workload.generation.host_choices[-1][0] += 1
    executed = bench.execute(bundle.save(bundle.folder, bundle.plan))

    cells = list(executed.records.cells.values())
    cases.assert_generated(cells, bundle.plan)
    assert executed.records.start.runtime_version == f"build-{files.digest_of(llama_builds.archive())}"
    agreements = [cell.accuracy.metrics["top1_agreement"] for cell in cells if cell.status == "ok"]
    assert agreements == [(cases.NEW_TOKENS - 1) / cases.NEW_TOKENS] * 4


def test_a_whole_and_a_split_model_run_from_beside_the_apk(tmp_path):
    bundle = bench.plan(tmp_path, cases.entries(tmp_path), runtimes=cases.builds())
    apks = bench.package(bundle, capacity=Capacity(wanted_bytes=0))
    assert len(apks.beside) == 4
    with zipfile.ZipFile(apks.test.path) as archive:
        assert not [name for name in archive.namelist() for file in apks.beside if file.sha256 in name]

    pushed = {file.phone_path: file.path for file in apks.beside}
    output = art_or_robolectric().instrument(apks.app.path, apks.test.path, {}, pushed=pushed)
    cases.assert_generated(list(bench.read_records(output.records_file, tmp_path).cells.values()), bundle.plan)


@pytest.mark.long
def test_the_apk_and_the_host_find_the_same_perplexity(tmp_path):
    entry = cases.entry("net", gguf_models.llama(tmp_path / "net.gguf", tokeniser=True), prompt="a cat")
    bundle = bench.plan(tmp_path, [entry], runtimes=cases.builds())
    (on_host,) = [record for record in execute(bundle) if record.type == "cell"]
    in_apk = bench.execute(bundle).measured("net")
    assert in_apk.metrics["perplexity"] == pytest.approx(on_host.metrics["perplexity"], rel=1e-4)


def test_two_builds_take_turns_and_both_are_mapped(tmp_path):
    entry = cases.entry("net", gguf_models.llama(tmp_path / "net.gguf"))
    (tmp_path / "dgcloud.toml").write_text(tomli_w.dumps({"models": [entry], "timing": TIMING}))
    archives = [llama_builds.archive(number) for number in (llama_builds.OLD, llama_builds.NEW)]
    suite = as_comparison(load_suite(SuiteRequest(cwd=tmp_path)), [f"llama.cpp={archive}" for archive in archives])
    (bundle,) = make_plans(suite, tmp_path / "plans", for_phones=True, progress=Progress()).bundles
    executed = bench.execute(bundle)

    cell = executed.records.cells[1]
    assert cell.status == "ok", cell.error
    versions = [cell.pairs.baseline_library.version, cell.library.version]
    assert versions == [f"build-{files.digest_of(archive)}" for archive in archives]
    for name in ("libllama.so", "libggml-base.so", "libggml-cpu.so"):
        assert_two_native_files(executed, cell, name)
    assert len(cell.pairs.blocks) == 6
    assert agreement_of([cell.pairs]).top1 == 1


def test_an_abort_ends_the_process_in_its_own_case(tmp_path):
    sound = cases.entry("sound", gguf_models.llama(tmp_path / "net.gguf"))
    aborting = cases.entry("aborting", gguf_models.aborting(tmp_path / "aborting.gguf")) | {"preflight": False}
    apks = bench.package(bench.plan(tmp_path, [sound, aborting], runtimes=cases.builds()))
    output = art_or_robolectric().instrument(apks.app.path, apks.test.path, {})
    records = bench.read_records(output.logcat(), tmp_path, whole=False)
    assert (records.begun, records.ended) == ([0, 1], False)
    assert [cell.status for cell in records.cells.values()] == ["ok"]


@pytest.mark.long
def test_smol_chooses_pytorchs_tokens_on_the_host_and_in_the_apk(tmp_path):
    entry = cases.entry("smol", smol.smol_gguf(), prompt=smol.PROMPT, new_tokens=len(smol.TOKENS))
    bundle = bench.plan(tmp_path, [entry], timing=TIMING | {"num_runs": 1}, runtimes=cases.builds())
    assert [choices[0] for choices in bundle.plan.workloads[0].generation.host_choices] == smol.TOKENS
    assert bench.execute(bundle).measured("smol").generation.token_ids == smol.TOKENS
