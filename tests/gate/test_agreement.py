"""The outputs of a model that was not trained, against its baseline's."""

import pytest

from dgcloud.schema.contrast import Agreement, BaselineMatch, Contrast, ModelFacts, OutputAgreement
from dgcloud.schema.records import Accuracy
from dgcloud.schema.work import DeclaredOutput, Difference, OutputType
from tests.support.gate import runs

QUANTISED, HALF = {"rounds_differently": True}, {"in_half_precision": True}


def outcome(snr_db, contrast=(), *, samples=0, dtype="float32", size=100, chosen=False, varies=True, **figures):
    """`samples` are real ones. Beside `y`, the model has an output that is as it was."""
    figures = {"snr_db": snr_db, "max_abs_error": 1} | figures
    outputs = {"same": OutputAgreement(snr_db=300, max_abs_error=0), "y": OutputAgreement(**figures)}
    facts = ModelFacts(argument="m", real_inputs=samples > 0, outputs={"y": DeclaredOutput(chosen=chosen)})
    contrast = Contrast(**{"weights": "untrained"} | dict(contrast))
    cell = runs.cell(
        pairs=runs.jobs(0, baseline_outputs={"y": OutputType(dtype=dtype, shape=[size])}),
        agreement=Agreement(**figures, samples=samples or 1, outputs=outputs),
        accuracy=Accuracy(passed=True, varies=varies),
        baseline=BaselineMatch(revision="main", state="paired", facts=facts, contrast=contrast),
        differences=[Difference(kind="data", text="input data")],
        facts=facts,
    )
    return runs.check(runs.verdict_of(cell), "agreement").outcome


@pytest.mark.parametrize(
    ("snr_db", "contrast", "expected"),
    [
        (41, {}, "pass"),
        (39, {}, "regression"),
        (0, {"weights": "trained"}, "pass"),
        (0, {"weights": "unread"}, "pass"),
        (39, HALF, "inconclusive"),
        (19, HALF, "regression"),
        (31, QUANTISED, "pass"),
        (-9, QUANTISED, "inconclusive"),
        (0, {"inputs": "other"}, "inconclusive"),
        (0, {"weights": "same", "inputs": "other"}, "pass"),
        (39, {"weights": "same", "inputs": "prepared"}, "regression"),
    ],
)
def test_how_far_outputs_may_be_depends_on_what_changed(snr_db, contrast, expected):
    assert outcome(snr_db, contrast) == expected


@pytest.mark.parametrize(
    ("samples", "size", "correlation", "expected"),
    [(4, 100, 0.6, "pass"), (4, 100, 0.4, "regression"), (3, 100, 0.9, "inconclusive"), (9, 1, 0.4, "inconclusive")],
)
def test_a_quantised_model_must_follow_real_samples(samples, size, correlation, expected):
    assert outcome(10, QUANTISED, samples=samples, size=size, correlation=correlation) == expected


@pytest.mark.parametrize(("correlation", "expected"), [(0.995, "pass"), (0.9, "inconclusive"), (0.4, "regression")])
def test_a_shuffled_kernel_is_not_taken_for_rounding(correlation, expected):
    assert outcome(10, QUANTISED | {"weights": "rearranged"}, samples=8, correlation=correlation) == expected


@pytest.mark.parametrize(
    "excuse",
    [
        {"chosen": True},
        {"chosen": True, "problem": "It has another shape."},
        {"dtype": "int64", "top1": 0.6},
        {"max_abs_error": 1e-9},
        {"varies": None},
    ],
)
def test_a_difference_that_rounding_or_chance_may_explain_is_inconclusive(excuse):
    assert outcome(0, **excuse) == "inconclusive"


def test_a_map_of_classes_may_differ_in_a_few_places():
    assert outcome(20, dtype="int64", top1=0.995) == "pass"


@pytest.mark.parametrize(("top1", "expected"), [(0.4, "pass"), (0.1, "inconclusive")])
def test_rounding_may_reorder_the_best_classes_while_the_scores_agree(top1, expected):
    assert outcome(5, HALF, dtype="int64", top1=top1) == expected


def test_rounding_excuses_nothing_in_the_very_same_model():
    assert outcome(0, {"weights": "same", "inputs": "prepared"}, dtype="int64", top1=0) == "regression"
