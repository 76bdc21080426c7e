"""A feature's energy, from its power rails' raw readings. It is never estimated from time.

The readings are: one before any that counts, those of the idle minute, and one at the end of the work.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from dgcloud.logs.delegation import CPU_BACKENDS
from dgcloud.schema.energy import IDLE_SECS, LEAST_WORK_SECS, EnergyResult, RailReading
from dgcloud.schema.frames import FeatureFacts
from dgcloud.schema.records import SustainedRun

MOST_LOWERED_UJ = 10_000_000
NOISE_SHARE = 0.091
"""Android lowers a reading by a random share of the rail's last rise, up to `MOST_LOWERED_UJ` of that.

The share is under this 99 times in 100. All rails get the same share, so their errors add up.
"""
NOISE_MULTIPLE = 10
STALE_MS = 1000
_FEWEST_READINGS = 4
_UJ_PER_MJ = 1000

_GPU_RAIL = re.compile(r"(?i)gpu|g3d")
_NPU_RAIL = re.compile(r"(?i)[nt]pu|dsp|nsp")


def energy_of(run: SustainedRun, facts: FeatureFacts, *, is_emulator: bool) -> EnergyResult:
    """Computes the energy of one frame or token, or says why there is no figure. `run` must be whole."""
    readings = run.rail_readings or []
    energy = EnergyResult(per="token" if facts.tokens else "frame", rails=readings[0].names if readings else [])
    energy.refusal = next(_refusals(run, readings, facts, is_emulator=is_emulator), None)
    if energy.refusal:
        return energy

    rises_uj = [_rises_uj(earlier, later) for earlier, later in pairwise(readings)]
    idle_start, work_start, work_end = readings[1], readings[-2], readings[-1]
    idle_ms = work_start.read_at_ms - idle_start.read_at_ms
    idle_spans = (work_end.read_at_ms - work_start.read_at_ms) / idle_ms
    idle_uj, gross_uj = sum(_rises_uj(idle_start, work_start)), sum(rises_uj[-1])
    net_uj = gross_uj - idle_spans * idle_uj
    # Readings are only ever lowered. The one between idle and work raises the net figure, and the other two lower it.
    raised_uj = (1 + idle_spans) * _lowering_uj(rises_uj[-2])
    lowered_uj = idle_spans * _lowering_uj(rises_uj[0]) + _lowering_uj(rises_uj[-1])
    noise_uj = max(raised_uj, lowered_uj)
    if net_uj <= NOISE_MULTIPLE * noise_uj:
        energy.refusal = (
            f"The {net_uj / 1e6:.1f} J above idle are under {NOISE_MULTIPLE} times the readings' noise of "
            f"{noise_uj / 1e6:.1f} J. A heavier load, such as a higher fps, is easier to measure."
        )
        return energy

    count = sum(sum(window.counts) for window in run.windows) * (facts.tokens or 1)
    energy.above_idle_mj = net_uj / _UJ_PER_MJ / count
    energy.gross_mj = gross_uj / _UJ_PER_MJ / count
    energy.noise_mj = noise_uj / _UJ_PER_MJ / count
    energy.idle_watts = idle_uj / _UJ_PER_MJ / idle_ms
    return energy


def _refusals(
    run: SustainedRun, readings: Sequence[RailReading], facts: FeatureFacts, *, is_emulator: bool
) -> Iterator[str]:
    """Yields reasons to give no figure. Take only the first, because each test relies on those before it."""
    if is_emulator:
        yield "Energy is not measured on an emulator."
    if not readings:
        yield "The device has no power rails that an app can read. Pixel 6 and later have them, from Android 15."
    if any(not each.names or each.names != readings[0].names or min(each.energies_uj) < 0 for each in readings):
        yield "A power rail gave no reading."
    if len(readings) < _FEWEST_READINGS or any(map(_is_stale, (readings[1], *readings[-2:]))):
        yield "A power rail's reading was stale. Another app may be reading the rails too."
    if readings[-2].read_at_ms - readings[1].read_at_ms < 1000 * IDLE_SECS or facts.secs < LEAST_WORK_SECS:
        yield f"Measuring energy needs {IDLE_SECS} s of idling and {LEAST_WORK_SECS} s of work."
    if any(min(_rises_uj(earlier, later)) < 0 for earlier, later in pairwise(readings)):
        yield "A power rail's counter went backwards."
    if len({each.foreground for each in readings} | {window.foreground for window in run.windows}) > 1:
        yield "The screen's state changed during the measurement."
    for backend in run.backends:
        name = backend.presumed
        rail = _GPU_RAIL if name == "gpu" else _NPU_RAIL
        if name not in CPU_BACKENDS and not any(map(rail.search, readings[0].names)):
            yield f"No power rail is known to meter the {name} back end."


def _is_stale(reading: RailReading) -> bool:
    return any(abs(reading.read_at_ms - timestamp_ms) > STALE_MS for timestamp_ms in reading.timestamps_ms)


def _rises_uj(earlier: RailReading, later: RailReading) -> list[int]:
    return [after - before for before, after in zip(earlier.energies_uj, later.energies_uj, strict=True)]


def _lowering_uj(rises_uj: Sequence[int]) -> float:
    return NOISE_SHARE * sum(min(rise_uj, MOST_LOWERED_UJ) for rise_uj in rises_uj)
