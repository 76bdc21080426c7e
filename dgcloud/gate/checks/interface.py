"""What an app gets from a model: which outputs, of what type and size, and whether they are numbers it can use."""

from collections.abc import Iterator, Mapping

from dgcloud.gate import wording
from dgcloud.gate.checks.findings import Evidence, Finding
from dgcloud.schema.naming import matched_names
from dgcloud.schema.summary import CellSummary
from dgcloud.schema.work import DeclaredOutput, OutputType


def interface(evidence: Evidence) -> Iterator[Finding]:
    """Checks that no output is lost, moved, retyped or resized. One may be renamed, or added."""
    cell = evidence.cell
    if not cell.outputs:
        return
    for baseline in evidence.baselines.compared:
        before = baseline.comparable[-1] if baseline.comparable else None
        if before is None or not before.outputs:
            continue
        if breaks := [*_breaks(before, cell), *_moves(before, cell)]:
            message = f"Its outputs are not those of {baseline.title}: {'; '.join(breaks)}."
            yield Finding("regression", message, baseline=baseline)
            return


def stated_settings(evidence: Evidence) -> Iterator[Finding]:
    """Holds a language model that states other settings, such as another tokeniser, end of text or RoPE base.

    Equal logits cannot vouch for them: both sides are fed the same few ids, with no template and no end of text.
    """
    now = evidence.cell.facts.stated_settings if evidence.cell.facts else {}
    for baseline in evidence.baselines.compared:
        before = baseline.comparable[-1].facts if baseline.comparable else None
        was = before.stated_settings if before else {}
        if was != now and not was.keys().isdisjoint(now):  # Two formats have no key in common.
            changed = sorted(key for key in was | now if was.get(key) != now.get(key))
            changes = [f"{key} {was.get(key, 'unset')} -> {now.get(key, 'unset')}" for key in changed]
            message = f"Its settings are not those of {baseline.title}: {wording.some(changes)}."
            remedy = "The benchmark cannot show the effect of these settings, so try the model in a chat."
            yield Finding("inconclusive", message, baseline=baseline, remedy=remedy)
            return


def infinite(evidence: Evidence) -> Iterator[Finding]:
    """Checks for an output that is infinite where the baseline's was finite or, with no baseline, throughout."""
    cell = evidence.cell
    if not any(output.infinite for output in cell.outputs.values()):
        return
    baselines = [each for each in evidence.baselines.compared if each.latest and each.latest.outputs]
    for baseline in baselines:
        assert baseline.latest
        before = baseline.latest.outputs
        former = {new: old for old, new in matched_names(list(before), list(cell.outputs)).items()}
        names = [name for name, now in cell.outputs.items() if _is_more_infinite(now, before.get(former.get(name, "")))]
        if names:
            message = f"{_named(names)} infinite, unlike in {baseline.title}."
            yield Finding("regression", message, baseline=baseline)
            return
    names = [name for name, output in cell.outputs.items() if output.infinite == "all"]
    if names and not baselines and not evidence.is_known_unchanged:
        yield Finding("regression", f"{_named(names)} infinite throughout.")


def skipped_work(evidence: Evidence) -> Iterator[Finding]:
    """Checks that random inputs did not leave a part of a changed model idle, and so neither timed nor compared."""
    cell = evidence.cell
    if cell.facts is None or cell.facts.real_inputs or not evidence.has_another_model_file:
        return
    empty = [name for name, output in cell.outputs.items() if output.shape is not None and 0 in output.shape]
    if empty:
        cause = f"Random inputs left the output {wording.some([repr(name) for name in empty])} empty"
    elif cell.facts.skippable_work:
        cause = f"On random inputs, its {cell.facts.skippable_work} may skip a part of the model"
    else:
        return
    message = f"{cause}, so not all of the change was measured."
    yield Finding("inconclusive", message, remedy="Give it real `inputs` or a `dataset`.")


def _breaks(before: CellSummary, after: CellSummary) -> Iterator[str]:
    matched = matched_names(list(before.outputs), list(after.outputs))
    # On other inputs, other sizes are to be expected.
    contrast = after.match.contrast if after.match else None
    was_compared = after.pair is None or after.pair.agreement is None or after.pair.agreement.samples != 0
    has_equal_inputs = was_compared and not (contrast and contrast.inputs == "other")
    for name, old in before.outputs.items():
        if name not in matched:
            yield f"'{name}' is lost"
            continue
        new = after.outputs[matched[name]]
        was, now = _declared(before, name), _declared(after, matched[name])
        if _kind(old, was) != _kind(new, now) and not _is_quantisation(old, was, new, now):
            yield f"'{name}' was {old.dtype}, and is {new.dtype}"
        if has_equal_inputs and _is_resized(old, new, set(was.open_axes) & set(now.open_axes)):
            yield f"'{name}' was {old.shape}, and is {new.shape}"


def _moves(before: CellSummary, after: CellSummary) -> Iterator[str]:
    if before.facts and after.facts:
        for name, was in before.facts.positions.items():
            if (now := after.facts.positions.get(name, was)) != was:
                yield f"the {name} was at position {was}, and is at {now}"


def _declared(cell: CellSummary, name: str) -> DeclaredOutput:
    declared: Mapping[str, DeclaredOutput] = cell.facts.outputs if cell.facts else {}
    return declared.get(name) or DeclaredOutput()


def _kind(output: OutputType, declared: DeclaredOutput) -> str | None:
    return "quantised" if declared.quantised else output.dtype


def _is_quantisation(old: OutputType, was: DeclaredOutput, new: OutputType, now: DeclaredOutput) -> bool:
    """Whether both stand for real numbers, one of them by a scale that its file states."""
    return {_kind(old, was), _kind(new, now)} == {"quantised", "float32"}


def _is_resized(old: OutputType, new: OutputType, open_axes: set[int]) -> bool:
    if old.shape is None or new.shape is None or _squeezed(old.shape) == _squeezed(new.shape):
        return False
    if len(old.shape) != len(new.shape):
        return True
    sizes = enumerate(zip(old.shape, new.shape, strict=True))
    return any(was != now and axis not in open_axes for axis, (was, now) in sizes)


def _squeezed(shape: list[int]) -> list[int]:
    return [size for size in shape if size != 1]


def _is_more_infinite(now: OutputType, before: OutputType | None) -> bool:
    if before is None:  # A new output.
        return now.infinite == "all"
    return now.infinite not in (None, before.infinite) and before.infinite != "all"


def _named(names: list[str]) -> str:
    quoted = wording.some([repr(name) for name in names])
    return f"The output {quoted} is" if len(names) == 1 else f"The outputs {quoted} are"
