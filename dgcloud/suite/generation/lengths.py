"""A generation's lengths, whose defaults give way to a short context."""

from dgcloud.suite.config.tables import GenerateTable
from dgcloud.suite.generation.layouts import Lengths
from dgcloud.suite.generation.tokenisers import Tokeniser
from dgcloud.suite.generation.tokens import written_prompt


def lengths_of(table: GenerateTable, tokeniser: Tokeniser | None) -> Lengths:
    prompt = written_prompt(table, tokeniser)
    return Lengths(table.depth, len(prompt) if prompt else table.prompt_tokens, table.new_tokens, table.chunk)


def shortened_defaults(table: GenerateTable, context: int | None, tokeniser: Tokeniser | None = None) -> dict[str, int]:
    """Returns shorter lengths in place of the defaults, if the generation does not fit. What is written stays."""
    if context is None or lengths_of(table, tokeniser).total <= context:
        return {}
    shares = {"prompt_tokens": max(1, context // 2), "new_tokens": max(2, context // 4)}
    written = table.model_fields_set | ({"prompt_tokens"} if table.prompt else set())
    return {key: length for key, length in shares.items() if key not in written and length < getattr(table, key)}
