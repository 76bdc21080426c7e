"""What is known of a model, and how it differs from its baseline in its files and in its outputs."""

from dataclasses import dataclass
from typing import Literal

from dgcloud.schema.base import Document
from dgcloud.schema.frames import Outline
from dgcloud.schema.work import DeclaredOutput, Work

WeightsChange = Literal["same", "untrained", "rearranged", "trained", "unread"]
SharedInputs = Literal["same", "prepared", "other"]


class OutputAgreement(Document):
    """How close one of the candidate's outputs is to the baseline's, over all samples."""

    snr_db: float | None = None
    """Held within 300 dB of zero, because JSON has no infinity: equal outputs read 300."""
    cosine: float | None = None
    top1: float | None = None
    """The share of rows whose largest value is at the same place, from 0 to 1."""
    max_abs_error: float | None = None
    correlation: float | None = None
    """Of how the values move from sample to sample, which leaves out all that the samples share."""
    problem: str | None = None
    """Why an output could not be compared."""


class Agreement(OutputAgreement):
    """How close the candidate's outputs are to the baseline's, over all samples. Each figure is the worst output's."""

    samples: int | None = None
    kl_divergence: float | None = None
    """Of a language model's next tokens from the baseline's, in nats a token. 0 means the same probabilities."""
    outputs: dict[str, OutputAgreement] = {}
    """Each one's own figures, by the baseline's names."""


@dataclass(frozen=True)
class AgreementFigure:
    """A field of `Agreement`. Its check, its place in a verdict's message and its columns follow from this."""

    name: str
    title: str
    check: str
    key: str
    """The key of `[gate]` that bounds it."""
    form: str
    """Its format as a number."""
    phrase: str
    column: str | None = None
    column_rank: int = 0
    is_over_samples: bool = True
    """False for a figure that is taken over a language model's passage, if it has one."""


AGREEMENT_FIGURES = (
    AgreementFigure("snr_db", "SNR in dB", "snr", "min_snr_db", "z.1f", "SNR {} dB"),
    AgreementFigure("cosine", "cosine", "cosine", "min_cosine", "z.4f", "cosine {}", "cosine", 3),
    AgreementFigure(
        "top1", "top-1 agreement", "top1_agreement", "min_top1_agreement", ".1%", "top-1 agreement {}", "same top-1", 5
    ),
    AgreementFigure(
        "max_abs_error", "largest difference", "output_difference", "max_output_difference", ".3g", "largest error {}"
    ),
    AgreementFigure(
        "kl_divergence",
        "KL divergence",
        "kl_divergence",
        "max_kl_divergence",
        ".4f",
        "The KL divergence is {}.",
        "KL",
        is_over_samples=False,
    ),
)


class ModelFacts(Document):
    """What was known of a model before it ran."""

    argument: str
    """What names it on a command line: its name in the configuration, or else its file."""
    fingerprint: str | None = None
    """Stands for its files, work and library, as an acceptance does."""
    work_digest: str | None = None
    """As `fingerprint`, whichever scenarios it has."""
    outline: Outline | None = None
    """A feature's."""
    known_acceptance: str | None = None
    """The id of the model's acceptance at the time, of whichever version."""
    outputs: dict[str, DeclaredOutput] = {}
    positions: dict[str, int] = {}
    """Those of its inputs and outputs, such as `output 'boxes'`, where an app reaches them by position."""
    stated_settings: dict[str, str] = {}
    """What a language model's file states beside its weights, such as its tokeniser. Long values are hashed."""
    real_inputs: bool = False
    """Its data is the user's or natural text, and none of it is random."""
    skippable_work: str | None = None
    """An operator that lets the inputs' values decide how much of the model runs."""
    labels_id: str | None = None
    """Stands for its labelled samples."""
    methods: dict[str, str] = {}
    """By metric, what it was taken on, where that may vary. Figures that differ in this are not compared."""


class Contrast(Document):
    """What the two sides' files and plans show, which says how far their figures and outputs may differ."""

    weights: WeightsChange
    """`untrained`: only the file differs. `rearranged`: likewise, but a kernel was shuffled or emptied."""
    rounds_differently: bool = False
    """A side is quantised, and the two do not compute in just the same way."""
    in_half_precision: bool = False
    """Likewise, for a side in fp16."""
    is_coarse: bool = False
    """The candidate has kernels of under 8 bits a weight."""
    is_copied: bool = False
    """The files differ, but the weights have equal types, and equal values wherever they were read."""
    inputs: SharedInputs = "same"
    """Those on which outputs are compared. `prepared`: each side's own way. `other`: in size, or in an argument."""
    does_less_work: bool = False
    """The candidate's inputs may hide a slower model, and the baseline could not be timed on them."""

    @property
    def is_more_than_rounding(self) -> bool:
        """Whether the weights have moved, and are too fine for their rounding to explain much of any loss."""
        return self.weights in ("trained", "rearranged") and not self.is_coarse


class BaselineMatch(Document):
    """The baseline model that was found for a cell."""

    revision: str
    state: Literal["paired", "unchanged", "new", "not_comparable", "reference"]
    """`unchanged`: the two sides are identical, and were measured once. `reference`: the first side of `compare`."""
    model: str | None = None
    scenario: str | None = None
    """With `model`, the baseline's names at the revision."""
    reason: str | None = None
    """Why it is `not_comparable`."""
    chosen: bool = False
    """No flag or key named it: it is the version that last passed, or that was accepted or pinned."""
    library_not_in_git: bool = False
    """Both sides therefore have today's, and only earlier runs can show that it has changed."""
    labels_not_in_git: bool = False
    """So nothing but an earlier run shows whether the samples have been relabelled."""
    standing: Literal["accepted", "unproved"] | None = None
    """Of a feature's baseline that was put together from versions of its models that dgcloud chose.

    `unproved`: only earlier runs can show that the feature ever passed with them.
    """
    has_new_outline: bool = False
    """The feature was accepted for other work than it did at the revision, whose budgets were for that work."""
    library: str | None = None
    work: Work | None = None
    facts: ModelFacts | None = None
    """With `library` and `work`, the baseline's own."""
    contrast: Contrast | None = None
