"""Operators in words: which of them changed, and why a cell has no profile."""

from collections.abc import Sequence

from dgcloud.gate.wording import figure
from dgcloud.schema.results import OperatorChange, OperatorTime, Result

NAMED_CHANGES = 3
PROFILE_ADVICE = "Make one with `submit --profile`."


def change(operator: OperatorChange) -> str:
    """Such as `conv2 (Conv) grew from 1.20 to 4.85 ms`."""
    is_typed = not operator.type or operator.type in operator.name.replace("(", " ").replace(")", " ").split()
    name = operator.name if is_typed else f"{operator.name} ({operator.type})"
    times = f"from {figure(operator.baseline_ms)} to {figure(operator.candidate_ms)} ms"
    if not operator.baseline_ms:
        times = f"and takes {figure(operator.candidate_ms)} ms"
    verb = {"grew": "grew", "appeared": "is new", "fell_back": "fell back to the CPU,"}[operator.kind]
    return f"{name} {verb} {times}"


def changes(operators: Sequence[OperatorChange]) -> str:
    named = [change(operator) for operator in operators[:NAMED_CHANGES]]
    if len(operators) > NAMED_CHANGES:
        named.append(f"{len(operators) - NAMED_CHANGES} more are in the JSON and HTML reports")
    return f"{'; '.join(named)}."


def slowest(result: Result) -> list[OperatorTime]:
    """A profile that has medians is stored in that order. Another tool's may be in the order of its graph."""
    if all(operator.median_ms is not None for operator in result.profile):
        return result.profile
    return sorted(result.profile, key=lambda operator: -operator.mean_ms)


def time_columns(result: Result) -> dict[str, str]:
    """Each title, with the field of an operator that it shows."""
    if all(operator.median_ms is not None for operator in result.profile):
        return {"median ms": "median_ms", "fastest ms": "min_ms"}
    return {"mean ms": "mean_ms"}


def why_no_profiler(result: Result) -> str | None:
    """None where `--profile` should give a profile."""
    runtime, on_host = result.conditions.runtime or "", result.conditions.harness == "host"
    backend = result.backend.requested if result.backend else None
    if runtime == "executorch":
        return "ExecuTorch's released libraries have no profiler"
    if runtime.startswith("pytorch") and not on_host:
        return "PyTorch's Android API has no profiler"
    if runtime == "litert" and backend in ("gpu", "npu"):
        return f"LiteRT's Java API cannot profile its {backend.upper()} accelerator"
    return None


def why_none_came(result: Result) -> str:
    """For a cell that was asked for a profile."""
    if reason := why_no_profiler(result):
        return reason
    return f"this build of {result.conditions.runtime} cannot profile this model; docs/runtimes.md lists the causes"


def advice_without_profiles(results: Sequence[Result]) -> str:
    reasons = [result.no_profile_reason or why_no_profiler(result) for result in results if result.status == "ok"]
    sentences = [f"{reason[0].upper()}{reason[1:]}." for reason in dict.fromkeys(reasons) if reason]
    if None in reasons or not reasons:
        sentences.insert(0, PROFILE_ADVICE)
    return " ".join(sentences)
