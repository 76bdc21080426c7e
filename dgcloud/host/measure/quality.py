"""How well a language model predicts its passage, and how far its predictions lie from a baseline's. Untimed."""

import math
from contextlib import closing
from statistics import fmean

import numpy as np

from dgcloud.host.measure.comparison import has_nan
from dgcloud.host.measure.generating import GeneratingRunner
from dgcloud.host.measure.likelihood import divergence_nats, holds_scores, surprise_nats
from dgcloud.schema.metrics import PERPLEXITY
from dgcloud.schema.records import CellRecord, Pairs, Slots


def score_passage(runner: GeneratingRunner, cell: CellRecord) -> None:
    """Adds the perplexity to a cell whose accuracy has been checked."""
    passage = runner.generation.passage
    if passage is None or cell.accuracy is None:
        return
    surprises = []
    with closing(runner.with_generation(passage).each_logits(passage.scored)) as steps:
        for token, logits in zip(passage.scored, steps, strict=True):
            if not holds_scores(logits) or token >= logits.size:
                return
            if has_nan(logits) and not cell.accuracy.problem:
                cell.accuracy.passed, cell.accuracy.problem = False, "its logits hold NaN on natural text"
            surprises.append(surprise_nats(logits, token))
    cell.metrics[PERPLEXITY.name] = math.exp(fmean(surprises))


def compare_on_passage(pairs: Pairs, baseline: GeneratingRunner, candidate: GeneratingRunner) -> None:
    """Adds both sides' perplexity and their divergence, over as much of the passage as both can take."""
    theirs, ours = baseline.generation.passage, candidate.generation.passage
    if theirs is None or ours is None or not (tokens := ours.scored_with(theirs)):
        return
    nats = []
    with (
        closing(baseline.with_generation(theirs).each_logits(theirs.scored)) as before,
        closing(candidate.with_generation(ours).each_logits(ours.scored)) as after,
    ):
        for token, wanted, given in zip(tokens, before, after, strict=False):
            divergence = divergence_nats(wanted, given)
            if divergence is None or token >= given.size:
                return
            nats.append((surprise_nats(wanted, token), surprise_nats(given, token), divergence))
    baseline_nats, candidate_nats, pairs.kl_divergence = map(float, np.mean(nats, axis=0))
    pairs.metrics[PERPLEXITY.name] = Slots(baseline=[[math.exp(baseline_nats)]], candidate=[[math.exp(candidate_nats)]])
