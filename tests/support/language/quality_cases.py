"""Decoders with a tokeniser, and numpy's figures for them. The host and the harness are both held to these."""

import numpy as np
import pytest

from dgcloud.suite.generation.natural_text import NATURAL_TEXT
from tests.support.android import large
from tests.support.language import decoders
from tests.support.language.decoders import PROMPT, greedy, summing_logits
from tests.support.language.tokenisers import ids_of, write_tokeniser

LEAD, SCORED, NEW_TOKENS = 16, 40, 4
PASSAGE = ids_of(NATURAL_TEXT)[: LEAD + SCORED]
WIDE_ROW = np.concatenate([1000 + np.random.default_rng(0).integers(0, 6, 2500), np.full(2500, -np.inf)])
TIMING = {"num_runs": 1, "min_secs": 0, "warmup_min_secs": 0, "load_runs": 1}


def log_softmax(rows):
    rows = np.asarray(rows, np.float64)
    return rows - np.logaddexp.reduce(rows, axis=1, keepdims=True)


def predictions(tokens, start, seed):
    return log_softmax([summing_logits(tokens[:end], seed) for end in range(start, len(tokens))])


def perplexity(logs):
    return np.exp(-logs[np.arange(SCORED), PASSAGE[LEAD:]].mean())


def divergence(wanted, given):
    return (np.exp(wanted) * (wanted - given)).sum(1).mean()


def with_context(folder, positions):
    folder.mkdir(exist_ok=True)
    (folder / "config.json").write_text(f'{{"max_position_embeddings": {positions}}}')


def extreme_entries(folder):
    """Each looks up one row of logits for every token. Half of it is masked, and the rest overflows a plain softmax."""
    with_context(folder / "wide", LEAD + SCORED)
    write_tokeniser(folder / "wide")
    spoilt = np.repeat([WIDE_ROW], 128, axis=0)
    spoilt[ord("l"), 0] = np.nan  # The passage has one, and the timed generation none.
    impossible = np.where(np.arange(WIDE_ROW.size) == ord("e"), -np.inf, WIDE_ROW)
    tables = {"float16": [WIDE_ROW], "float32": [impossible], "float64": spoilt}
    files = [large.wide_decoder(folder / "wide", dtype, np.array(rows))["file"] for dtype, rows in tables.items()]
    shared = {"generate": {"prompt": [0], "new_tokens": 2}, "baseline": f"wide/{files[0]}", "preflight": False}
    return [{"file": f"wide/{file}", **shared} for file in files]


def assert_extremes_stay_finite(cells):
    same, impossible, spoilt = cells
    logs = log_softmax([WIDE_ROW] * SCORED)
    assert (same.metrics["perplexity"], same.pairs.kl_divergence) == (pytest.approx(perplexity(logs)), 0)
    logs[:, ord("e")] = -100
    assert impossible.metrics["perplexity"] == pytest.approx(perplexity(logs), rel=1e-3)
    assert 0 < impossible.pairs.kl_divergence < 1
    assert (spoilt.accuracy.passed, spoilt.accuracy.problem) == (False, "its logits hold NaN on natural text")
    assert spoilt.metrics["perplexity"] > same.metrics["perplexity"]


def entries(folder):
    """`longer` has a longer passage than its baseline, which borrows its tokeniser. `plain` has no tokeniser."""
    for name, positions in {"new": LEAD + SCORED, "old": LEAD + SCORED, "longer": 64, "plain": 64}.items():
        with_context(folder / name, positions)
        decoders.optimum_decoder(folder / name / "model.onnx", seed=int(name == "old"))
    write_tokeniser(folder / "new")
    write_tokeniser(folder / "longer")
    shared = {
        "baseline": "old/model.onnx",
        "generate": {"prompt": PROMPT, "new_tokens": NEW_TOKENS},
        "preflight": False,
    }
    return [{"name": name, "file": f"{name}/model.onnx", **shared} for name in ("new", "longer", "plain")]


def assert_scored_as_numpy_does(cells):
    new, longer, plain = cells
    assert [cell.error for cell in cells] == [None] * 3
    wanted, given = (predictions(PASSAGE, LEAD, seed) for seed in (1, 0))
    assert new.metrics["perplexity"] == pytest.approx(perplexity(given), rel=1e-4)
    assert longer.metrics["perplexity"] != new.metrics["perplexity"]
    for pairs in (new.pairs, longer.pairs):
        assert pairs.kl_divergence == pytest.approx(divergence(wanted, given), rel=1e-4)
        both = pairs.metrics["perplexity"]
        assert both.baseline[0] + both.candidate[0] == pytest.approx([perplexity(wanted), perplexity(given)], rel=1e-4)

    tokens = [*PROMPT, *greedy(lambda tokens: summing_logits(tokens, 1), PROMPT, NEW_TOKENS)]
    wanted, given = (predictions(tokens, len(PROMPT), seed) for seed in (1, 0))
    assert plain.pairs.kl_divergence == pytest.approx(divergence(wanted, given), rel=1e-4)
    assert (plain.metrics, plain.pairs.metrics) == ({}, {})
