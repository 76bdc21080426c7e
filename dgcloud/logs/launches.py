"""Adds a cell's launches to its result."""

from statistics import median

from dgcloud.logs.figures import NS_PER_MS
from dgcloud.schema.launches import Launches, LaunchResult, LaunchTimes
from dgcloud.schema.metrics import FIRST_RESULT, LATER_RESULT
from dgcloud.schema.records import Slots
from dgcloud.schema.results import Result


def add_launches(result: Result, launches: Launches) -> None:
    own = result.launches = _result_of(launches.candidate)
    result.metrics[FIRST_RESULT.name] = median(own.first_samples_ms)
    result.metrics[LATER_RESULT.name] = median(own.later_samples_ms)
    if launches.baseline and result.pairs:
        before = _result_of(launches.baseline)
        paired = {
            FIRST_RESULT.name: Slots(baseline=[before.first_samples_ms], candidate=[own.first_samples_ms]),
            LATER_RESULT.name: Slots(baseline=[before.later_samples_ms], candidate=[own.later_samples_ms]),
        }
        result.pairs = [result.pairs[0].model_copy(update={"metrics": result.pairs[0].metrics | paired})]


def _result_of(times: LaunchTimes) -> LaunchResult:
    """Converts the times to ms. With nothing cached, a later launch is the same as a first."""
    return LaunchResult(
        first_samples_ms=[time_ns / NS_PER_MS for time_ns in times.first_ns],
        later_samples_ms=[time_ns / NS_PER_MS for time_ns in times.later_ns or times.first_ns],
        cache_size_bytes=times.cache_size_bytes,
        cache_error=times.cache_error,
    )
