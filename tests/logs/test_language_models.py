"""llama-bench's four formats, and LiteRT-LM's two."""

import csv
import io
import json
from statistics import median

import pytest

from dgcloud.logs.extract import extract
from dgcloud.schema.work import work_changes
from tests.support import needs
from tests.support.logs.samples import (
    EVERY_FORMAT,
    LITERT_LM,
    LITERT_LM_SUMMARY,
    LLAMA_FIELDS,
    LLAMA_SAMPLES,
    LLAMA_TABLE,
    llama_csv,
)


def json_lines(*changes):
    return "".join(json.dumps(LLAMA_FIELDS | LLAMA_SAMPLES | change) + "\n" for change in changes)


def test_real_output_of_llama_bench_gives_a_cell_for_each_test():
    folder = needs.shared("corpus/llama-bench")
    documents = {form: extract([folder / f"llama-bench.{form}"]) for form in ("json", "jsonl", "csv", "md")}
    for document in documents.values():
        assert document.complete
        assert {each.conditions.runtime_version for each in document.results} == {"3c585b3"}
    with_depth, with_both = ["pp32", "tg8", "pp32 @ d32", "tg8 @ d32"], ["pp32", "tg8", "pp32+tg8"]
    names = [
        [each.scenario.removeprefix("cpu_1thread:") for each in document.results] for document in documents.values()
    ]
    assert names == [with_depth, with_both, with_both, with_depth]
    for result, test in zip(
        documents["json"].results, json.loads((folder / "llama-bench.json").read_text()), strict=True
    ):
        rate = (test["n_prompt"] + test["n_gen"]) * 1e9 / median(test["samples_ns"])
        assert list(result.metrics.values()) == [pytest.approx(rate)]
    lines, table, markdown = (documents[form].results[0] for form in ("jsonl", "csv", "md"))
    assert lines.work == table.work
    assert table.latency_ms.mean == pytest.approx(lines.latency_ms.mean)
    assert work_changes(lines.work, markdown.work)


def test_a_rate_comes_from_times_and_a_test_of_both_kinds_has_none(extracted):
    decode, prefill, both = extracted(json_lines({}, {"n_prompt": 40, "n_gen": 0}, {"n_prompt": 40})).results
    assert (decode.samples_ms, decode.metrics) == ([10, 20, 60], {"decode_tokens_per_sec": 50})
    assert (prefill.latency_ms.median, prefill.metrics) == (200, {"prefill_tokens_per_sec": 200})
    assert (both.scenario, both.latency_ms.median, both.metrics) == ("cpu_4threads:pp40+tg10", 200, {})
    (mean,) = extracted(llama_csv(LLAMA_FIELDS)).results
    assert mean.latency_ms.model_dump(exclude_none=True) == {"mean": 30}


def test_different_work_gets_different_cells(extracted):
    changes = [{}, {"n_gen": 20}, {"n_depth": 64}, {"n_threads": 2}, {"flash_attn": True}, {"n_batch": 64}]
    changes += [{"model_filename": "other.gguf"}, {"backends": "BLAS"}]
    assert len({result.label for result in extracted(json_lines(*changes)).results}) == len(changes)
    first, second, third = extracted(LLAMA_TABLE).results
    assert (first.variant, second.variant) == ("options ngl 99, fa 0", "options ngl 99, fa 1")
    assert (first.latency_ms.mean, third.latency_ms.mean, third.scenario) == (400, 40, "cpu:tg16 @ d128")
    assert [each.backend.observed for each in (first, third)] == ["unverified", "cpu"]


@pytest.mark.parametrize(
    ("fields", "scenario", "observed", "is_warned"),
    [
        ({"backends": "BLAS"}, "cpu_4threads", "cpu", False),
        ({"backends": "OpenCL", "gpu_info": "Adreno"}, "gpu", "gpu", False),
        ({"backends": "OpenCL", "gpu_info": "Adreno", "n_gpu_layers": 0}, "cpu_4threads", "cpu", False),
        ({"backends": "OpenCL", "gpu_info": "Adreno", "devices": "none"}, "cpu_4threads", "cpu", False),
        ({"backends": "Vulkan"}, "cpu_4threads", "cpu", True),
        ({"backends": "OpenCL,HTP", "gpu_info": "Adreno, Hexagon", "devices": "HTP0"}, "npu", "npu", False),
        ({"backends": "OpenCL,HTP", "gpu_info": "Adreno, Hexagon"}, "accelerator", "unverified", False),
    ],
)
def test_the_back_end_is_the_one_that_ran(extracted, fields, scenario, observed, is_warned):
    document = extracted(json_lines(fields))
    (result,) = document.results
    assert (result.scenario, result.backend.observed, bool(document.warnings)) == (
        f"{scenario}:tg10",
        observed,
        is_warned,
    )


def test_json_is_read_however_a_program_wrote_it_again(extracted):
    tests = [LLAMA_FIELDS | LLAMA_SAMPLES, LLAMA_FIELDS | LLAMA_SAMPLES | {"n_gen": 20}]
    for text in (json.dumps(tests), json.dumps(tests, indent=1, sort_keys=True), json.dumps(tests[0], indent=2)):
        document = extracted(text)
        assert document.complete
        assert len(document.results) == text.count("build_commit")


@pytest.mark.parametrize("name", [name for name in EVERY_FORMAT if name.startswith(("llama", "litert-lm"))])
def test_a_file_that_is_cut_anywhere_gives_no_wrong_figure(extracted, name):
    text = EVERY_FORMAT[name]
    whole = extracted(text).results
    for length in range(5, len(text) - 2, 7):
        document = extracted(text[:length])
        for result, wanted in zip(document.results, whole, strict=False):
            assert result.latency_ms in (None, wanted.latency_ms), text[:length]
        if name != "llama-table" and len([each for each in document.results if each.latency_ms]) < len(whole):
            assert not document.complete, text[:length]


@pytest.mark.parametrize("text", [LITERT_LM, LITERT_LM_SUMMARY])
def test_litert_lms_prefill_and_decode_are_a_result_each(extracted, text):
    prefill, decode = extracted(text).results
    assert prefill.model.endswith("/chat.litertlm")
    assert (prefill.metric, prefill.latency_ms.mean, prefill.metrics) == (
        "prefill",
        500,
        {"prefill_tokens_per_sec": 200},
    )
    assert (decode.metric, decode.latency_ms.mean, decode.metrics) == ("decode", 250, {"decode_tokens_per_sec": 4})
    assert decode.load_ms == pytest.approx(1500.5)
    assert len({result.label for result in extracted(text + text.replace("100", "200")).results}) == 4


def test_litert_lm_is_filed_under_the_back_end_that_ran(extracted):
    on_cpu = LITERT_LM.replace("backend: gpu", "backend: npu").replace("LITERT_CL", "TfLiteXNNPackDelegate")
    unlogged = "".join(line for line in LITERT_LM.splitlines(keepends=True) if "Replacing" not in line)
    document = extracted(LITERT_LM + on_cpu + unlogged)
    ran = [(result.scenario, result.backend.observed) for result in document.results[::2]]
    assert ran == [("gpu", "gpu"), ("cpu", "cpu"), ("gpu", "unverified")]
    assert document.warnings == ["npu was asked for, but LiteRT-LM ran on the CPU."]


def test_a_run_of_litert_lm_that_recorded_no_turn_has_failed(extracted):
    document = extracted(LITERT_LM.partition("  Prefill Turns")[0] + "    No prefill turns recorded.\n")
    assert ([result.status for result in document.results], document.complete) == (["failed"] * 2, False)


@pytest.mark.parametrize("name", ["llama-table", "llama-csv", "llama-json-lines"])
@pytest.mark.parametrize(
    "ending",
    ["main: error: failed to load model 'b.gguf'", "ggml.c:9: GGML_ASSERT(n) failed\nAborted (core dumped)", "Killed"],
)
def test_llama_bench_that_dies_between_tests_is_incomplete(extracted, name, ending):
    rows = EVERY_FORMAT[name].partition("\nbuild: ")[0]
    document = extracted(f"{rows}{ending}\n")
    assert len(document.results) == len(extracted(rows).results)
    assert not document.complete
    assert any(ending.splitlines()[-1] in problem.message for problem in document.problems)


def test_a_death_after_a_whole_table_is_another_programs(extracted):
    assert extracted(LLAMA_TABLE + "Killed\n").complete


def test_a_table_is_read_from_a_quotation(extracted):
    quoted = "".join(f"> {line}\n" for line in LLAMA_TABLE.splitlines())
    results = extracted(quoted).results
    assert [each.latency_ms for each in results] == [each.latency_ms for each in extracted(LLAMA_TABLE).results]
    assert results[0].conditions.runtime_version == "abc1234"


def test_csv_is_read_after_a_program_has_dropped_its_quotes(extracted):
    header, *rows = csv.reader(llama_csv(LLAMA_FIELDS).splitlines())
    text = io.StringIO()
    csv.writer(text).writerows([header, *rows])
    (result,) = extracted(text.getvalue()).results
    assert result.latency_ms.mean == 30
