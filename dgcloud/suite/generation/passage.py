"""The passage of natural text on which a language model is scored, whatever its prompt and lengths."""

from dgcloud.errors import UsageError
from dgcloud.schema.generation import Generation
from dgcloud.suite.generation.layouts import Lengths
from dgcloud.suite.generation.tokens import check_vocabulary, natural_tokens
from dgcloud.suite.models.inspection import Inspected

LEAD_TOKENS, SCORED_TOKENS = 16, 176
"""Together they need no more positions than a generation of the default lengths."""
_FEWEST_SCORED_TOKENS = 32
"""On fewer, one unlucky token could make a sound quantisation look broken."""


def passage_for(generation: Generation, inspected: Inspected) -> Generation | None:
    """Returns a generation that is fed the text. None without natural text or logits, or if too little fits."""
    facts, table, tokeniser = inspected.decoder, inspected.model.table.generate, inspected.tokeniser
    if not (facts and table and tokeniser and generation.has_natural_text) or generation.text:
        return None
    # A model that does not tell its context is only known to take what it is asked to generate.
    scored = min(SCORED_TOKENS, (facts.context or generation.full_depth) - LEAD_TOKENS)
    if scored < _FEWEST_SCORED_TOKENS:
        return None
    try:
        ids = natural_tokens(tokeniser, LEAD_TOKENS + scored)
        check_vocabulary(ids, generation.vocabulary, "its tokeniser")
        passage = inspected.layout(Lengths(0, LEAD_TOKENS, scored, table.chunk))
    except UsageError:
        return None
    passage.prompt, passage.scored = ids[:LEAD_TOKENS], ids[LEAD_TOKENS:]
    return passage
