"""What a model without logits writes: alone, against the host's text, and against a baseline's.

No token can be forced on it, and one other token changes all that follow. So a phone is given the host's text up to
several points, and each of its continuations counts only as far as its first difference.
"""

from collections.abc import Sequence

from dgcloud.host.engines.text_generator import TextGenerator
from dgcloud.schema.generation import LEAST_AGREEMENT, Continuation, Generation
from dgcloud.schema.records import Accuracy, OutputError, Pairs
from dgcloud.schema.work import TEXT, OutputType

TEXT_OUTPUTS = {TEXT: OutputType(dtype="string", shape=[])}

_CONTINUATIONS, _CONTINUED_TOKENS = 12, 6


def continuations_of(generator: TextGenerator, prompt: str, pieces: Sequence[str]) -> list[Continuation]:
    """Continues the text that the model wrote, from points spread over it."""
    continuations = []
    for start in sorted({place * len(pieces) // _CONTINUATIONS for place in range(_CONTINUATIONS)}):
        so_far = prompt + "".join(pieces[:start])
        following = generator.stream(so_far, min(_CONTINUED_TOKENS, len(pieces) - start)).pieces
        if following:
            continuations.append(Continuation(prompt=so_far, pieces=following))
    return continuations


def check_text(generator: TextGenerator, generation: Generation, accuracy: Accuracy) -> str:
    """Fills in `accuracy`, and returns the text that the model writes."""
    assert generation.text
    pieces = generator.whole_stream().pieces
    accuracy.varies = varies(pieces)
    equal = compared = 0
    for wanted in generation.text.host_continuations:
        shared = _shared_length(generator.stream(wanted.prompt, len(wanted.pieces)).pieces, wanted.pieces)
        equal += shared
        compared += min(shared + 1, len(wanted.pieces))
    if compared:
        accuracy.metrics["top1_agreement"] = equal / compared
        if equal <= LEAST_AGREEMENT * compared:
            accuracy.passed = False
            accuracy.problem = f"only {equal} of {compared} tokens continue a text as the host's do"
    return "".join(pieces)


def compare_texts(pairs: Pairs, wanted: Sequence[str], given: Sequence[str] | None) -> None:
    """Only equal texts count as compared, because sound models may part at any token. `given` is the candidate's."""
    pairs.baseline_varies, pairs.baseline_outputs = varies(wanted), TEXT_OUTPUTS
    if given == wanted:
        pairs.compared_steps = len(wanted)
        pairs.output_difference = [OutputError(name=TEXT, passed=True)]


def varies(pieces: Sequence[str]) -> bool | None:
    """One token, repeated, does not show that the logits are constant."""
    return len({piece.strip() for piece in pieces}) > 1 or None


def _shared_length(given: Sequence[str], wanted: Sequence[str]) -> int:
    length = 0
    while length < min(len(given), len(wanted)) and given[length] == wanted[length]:
        length += 1
    return length
