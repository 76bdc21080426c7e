"""The table that ends a run of benchmark_model_performance_options: one row for each set of options."""

import re

from dgcloud.logs.findings import UNNAMED
from dgcloud.logs.importers.tflite_run import HARNESS, figures_in, loop_latency, scenario_name
from dgcloud.logs.importers.tflite_work import settings_of_scenario
from dgcloud.schema.results import Conditions, Result
from dgcloud.schema.work import Work

_OPTION = (
    r"cpu w/ (?P<threads>\d{1,4}) threads?(?: \((?P<xnnpack>xnnpack).*\))?|gpu-\w+|nnapi\(.*\)|dsp w/ hexagon|coreml"
)
_FIGURES = r"count=\d{1,9}(?: (?:first|curr)=.*)?"
ROW = rf"(?P<option>{_OPTION}): +(?:failed!|(?P<figures>{_FIGURES}))"


def result_of(row: re.Match[str], ran_as: str | None) -> Result:
    scenario = _scenario(row)
    result = Result(model=UNNAMED, scenario=scenario, status="ok", conditions=Conditions(harness=HARNESS))
    result.work = Work(settings=settings_of_scenario(scenario))
    if ran_as:
        result.work.settings["ran_as"] = ran_as
    if row["figures"]:
        result.latency_ms = loop_latency(figures_in(row["figures"]))
    if result.latency_ms is None:
        result.status = "failed"
        result.error = "The sweep's summary says that it failed."
    return result


def _scenario(row: re.Match[str]) -> str:
    option = row["option"]
    threads = int(row["threads"] or 0)
    return scenario_name(_backend(row), threads=threads, fp16="fp16" in option, accelerator=_nnapi_accelerator(option))


def _backend(row: re.Match[str]) -> str:
    if row["xnnpack"]:
        return "xnnpack"
    first_word = re.split(r"\W", row["option"])[0]
    return "hexagon" if first_word == "dsp" else first_word


def _nnapi_accelerator(option: str) -> str | None:
    accelerator = option.partition("(")[2].removesuffix(")")
    return None if accelerator.startswith("w/o") else accelerator
