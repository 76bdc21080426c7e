"""One output against what it should be, over any number of steps."""

import math
from collections.abc import Sequence

import numpy as np

from dgcloud.host.engines.port import Output, positional_name
from dgcloud.schema.records import OutputError
from dgcloud.schema.tensors import Array, plan_dtype, string_bytes
from dgcloud.schema.workloads import Tolerance, Undecided

_EXACT_IN_FLOAT64 = 2**53
_SHOWN_CHARS = 60


class _NoiseBudget:
    """The values whose tolerance has a largest RMS error, which is judged over all of them together."""

    def __init__(self) -> None:
        self._count = 0
        self._error_squares = self._allowed_squares = 0.0
        self._needed = False

    def add(self, errors: Array, max_rms_error: float, *, out_of_tolerance: bool) -> None:
        self._count += errors.size
        self._error_squares += float(np.square(errors).sum())
        self._allowed_squares += errors.size * max_rms_error * max_rms_error
        self._needed |= out_of_tolerance

    def problem(self, name: str) -> str | None:
        if not self._needed or self._error_squares <= self._allowed_squares:
            return None
        error = math.sqrt(self._error_squares / self._count)
        allowed = math.sqrt(self._allowed_squares / self._count)
        return f"'{name}' has an RMS error of {error:.3g}, and the model's own noise explains at most {allowed:.3g}"


class Comparison:
    def __init__(self, name: str, *, allows_lost_infinity: bool = False) -> None:
        """With `allows_lost_infinity`, a finite value in the place of an expected infinity is no error."""
        self.name = name
        self._allows_lost_infinity = allows_lost_infinity
        self.sound = True
        """False once something has made the error figures meaningless."""
        self._problem: str | None = None
        self.count = 0
        """How many numbers were compared."""
        self._max_abs_error = self._sum_squares = 0.0
        self._undecided: Undecided | None = None
        self._undecided_count = 0
        self._noise = _NoiseBudget()

    def check_alone(self, actual: Array | None, where: str = "") -> None:
        if actual is not None and has_nan(actual):
            self.spoil(f"is NaN at {_first(np.isnan(actual))}{where}")

    def compare(self, actual: Array | None, expected: Array, tolerance: Tolerance | None, where: str = "") -> None:
        """With no tolerance, any finite difference passes."""
        if actual is None or plan_dtype(actual.dtype) is None:
            self.spoil(f"is missing, or is no tensor of numbers or strings{where}")
        elif np.squeeze(actual).shape != np.squeeze(expected).shape:
            self.spoil(f"has shape {list(actual.shape)}, expected {list(expected.shape)}{where}")
        elif is_text(actual) != is_text(expected):
            self.spoil(f"is {plan_dtype(actual.dtype)}, expected {plan_dtype(expected.dtype)}{where}")
        elif is_text(actual):
            self._compare_strings(actual, expected.reshape(actual.shape), where)
        else:
            with np.errstate(all="ignore"):
                self._compare_numbers(actual, expected.reshape(actual.shape), tolerance, where)

    def result(self) -> OutputError:
        measured = self.sound and self.count > 0
        problem = self._problem or self._noise.problem(self.name)
        proves_little = problem is None and 2 * self._undecided_count > self.count
        return OutputError(
            name=self.name,
            passed=problem is None,
            max_abs_error=finite(self._max_abs_error) if measured else None,
            mse=finite(self._sum_squares / self.count) if measured else None,
            problem=problem,
            undecided=self._undecided if proves_little else None,
        )

    def _compare_strings(self, actual: Array, expected: Array, where: str) -> None:
        for index in np.ndindex(actual.shape):
            if string_bytes(actual[index]) != string_bytes(expected[index]):
                self._fail(f"is {_quote(actual[index])} at {list(index)}, expected {_quote(expected[index])}{where}")
                return

    def _compare_numbers(self, actual: Array, expected: Array, tolerance: Tolerance | None, where: str) -> None:
        def first_of(wrong: Array) -> str:
            index = _first(wrong)
            return f"is {_show(actual[*index])} at {index}, expected {_show(expected[*index])}{where}"

        got, wanted = actual.astype(np.float64), expected.astype(np.float64)
        if self._allows_lost_infinity:
            wanted = np.where(np.isinf(wanted) & np.isfinite(got), got, wanted)
        unmatched = (got != wanted) & ~(np.isfinite(got) & np.isfinite(wanted))
        if unmatched.any():
            self.spoil(first_of(unmatched))
            return
        errors = np.where(got == wanted, 0.0, np.abs(got - wanted))
        if actual.dtype.kind in "iu" and expected.dtype.kind in "iu":
            large = np.maximum(np.abs(got), np.abs(wanted)) >= _EXACT_IN_FLOAT64
            errors[large] = np.abs(actual[large].astype(object) - expected[large].astype(object))
        self.count += errors.size
        self._sum_squares += float(np.square(errors).sum())
        self._max_abs_error = max(self._max_abs_error, float(errors.max(initial=0.0)))
        if tolerance is None:
            return
        wrong = errors > tolerance.atol + tolerance.rtol * np.abs(wanted)
        if tolerance.max_rms_error is not None:
            self._noise.add(errors, tolerance.max_rms_error, out_of_tolerance=bool(wrong.any()))
        elif wrong.any():
            self._fail(first_of(wrong))
        if tolerance.undecided:
            self._undecided = tolerance.undecided
            self._undecided_count += errors.size

    def _fail(self, problem: str) -> None:
        self._problem = self._problem or f"'{self.name}' {problem}"

    def spoil(self, problem: str) -> None:
        self.sound = False
        self._fail(problem)


def locate(outputs: Sequence[Output], name: str, position: int) -> int:
    """By name where an output has it, else by position; which may lie past the last output."""
    return next((index for index, output in enumerate(outputs) if output.name == name), position)


def readable(outputs: Sequence[Output]) -> dict[str, Array]:
    """The outputs that can be read, by name. A TFLite graph's need have no names, so a repeated one is replaced."""
    arrays: dict[str, Array] = {}
    for position, output in enumerate(outputs):
        if output.array is not None:
            arrays[positional_name(position) if output.name in arrays else output.name] = output.array
    return arrays


def array_at(outputs: Sequence[Output], position: int) -> Array | None:
    return outputs[position].array if position < len(outputs) else None


def is_text(array: Array) -> bool:
    return plan_dtype(array.dtype) == "string"


def has_nan(array: Array) -> bool:
    with np.errstate(invalid="ignore"):
        return not is_text(array) and bool(np.isnan(array).any())


def finite(figure: float) -> float | None:
    return figure if math.isfinite(figure) else None


def _first(mask: Array) -> list[int]:
    return [int(index) for index in np.unravel_index(np.argmax(mask), np.shape(mask))]


def _show(number: Array) -> str:
    return str(number).replace("nan", "NaN")


def _quote(text: object) -> str:
    return repr(string_bytes(text).decode(errors="replace")[:_SHOWN_CHARS])
