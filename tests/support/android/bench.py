"""From a configuration to signed APKs, and from their execution to records."""

import os
from dataclasses import dataclass

import numpy as np
import tomli_w

from dgcloud.apk.packager import Order, Packager
from dgcloud.gate.early_end import has_passed
from dgcloud.logs.device_log import HarnessRun, read_device_log
from dgcloud.progress import Progress
from dgcloud.schema.apks import ApkSet
from dgcloud.schema.bundle import Bundle
from dgcloud.suite.comparing import as_comparison
from dgcloud.suite.loading import load_suite
from dgcloud.suite.planning import make_plans
from dgcloud.suite.request import SuiteRequest
from tests.support import needs
from tests.support.android.libraries import android_settings
from tests.support.phone.choice import art_or_robolectric
from tests.support.phone.libraries import runtime_settings
from tests.support.phone.output import PhoneOutput

BRIEF_TIMING = {"num_runs": 5, "min_secs": 0, "warmup_min_secs": 0, "load_runs": 1}


def plan(folder, models, **tables):
    """The bundle for `models`, which are [[models]] tables of one runtime with paths relative to `folder`."""
    (bundle,) = plans(folder, models, **tables)
    return bundle


def plans(folder, models, **tables):
    config = {"timing": BRIEF_TIMING, "models": models, **tables}
    (folder / "dgcloud.toml").write_text(tomli_w.dumps(config), encoding="utf-8")
    suite = load_suite(SuiteRequest(cwd=folder))
    return make_plans(suite, folder / "plans", for_phones=True, progress=Progress()).bundles


def compared_plan(folder, files, libraries, timing):
    """The bundle of `dgcloud compare`, where each of `libraries` is as its flag takes it."""
    runtimes = {
        name: runtime_settings(name).model_dump(mode="json", exclude_defaults=True) for name in ("onnx", "tflite")
    }
    (folder / "dgcloud.toml").write_text(tomli_w.dumps({"timing": timing, "runtimes": runtimes}))
    suite = as_comparison(load_suite(SuiteRequest(cwd=folder, models=files, runtime=None)), libraries)
    (bundle,) = make_plans(suite, folder / "plans", for_phones=True, progress=Progress()).bundles
    return bundle


def golden_tables(folder, table, output, expected):
    """`table` twice: as `golden`, with the right output, and as `changed`, with its last value 0.25 higher."""
    changed = expected.copy()
    changed.flat[-1] += 0.25
    tables = []
    for name, values in {"golden": expected, "changed": changed}.items():
        np.save(folder / f"{name}.npy", values)
        tables.append(table | {"name": name, "outputs": {output: {"file": f"{name}.npy", "atol": 1e-4}}})
    return tables


def blocks_needed(blocks, early_end):
    """Where Python's rule would have ended these blocks."""
    return next((count for count in range(1, len(blocks) + 1) if has_passed(blocks[:count], early_end)), 20)


def package(bundle, *, abi="x86_64", **options):
    needs.programs("java", "javac", "gradle", "gcc")
    settings = android_settings(bundle.plan.runtime, abi)
    with Packager(Progress(), os.environ) as packager:
        (apks,) = packager.package([Order(bundle, settings, devices=[], **options)])
    return apks


def read_records(text, folder, *, whole=True):
    """The one execution in a log, as dgcloud reads it."""
    (folder / "device.log").write_text(text, encoding="utf-8")
    (execution,) = read_device_log([folder / "device.log"]).executions
    assert not whole or (execution.ended and not execution.damaged), text[-4000:]
    return execution


@dataclass(frozen=True)
class Executed:
    bundle: Bundle
    apks: ApkSet
    output: PhoneOutput
    records: HarnessRun
    """From the records file, so with nothing added from the runtime's log."""

    def cell(self, model, scenario=None):
        """By default, the model's first."""
        cells = self.records.cells.values()
        return find_cell(cells, model, scenario or next(cell.scenario for cell in cells if cell.model == model))

    def measured(self, model, scenario=None):
        cell = self.cell(model, scenario)
        assert cell.status == "ok", cell.error
        return cell

    def logged_cell(self, model, scenario):
        """The cell as dgcloud reads it from logcat, where TFLite's own lines complete the back end."""
        return find_cell(read_records(self.output.logcat(), self.bundle.folder).cells.values(), model, scenario)

    def log_of(self, model, scenario):
        """What the runtime logged between the case's begin and cell records."""
        begin = 1 + 2 * self.records.begun.index(self.cell(model, scenario).case)
        sequence, lines = None, []
        for entry in self.output.entries:
            if entry.message.startswith("DGCLOUD1 "):
                sequence = int(entry.message.split()[4])
            elif sequence == begin:
                lines.append(entry.message)
        return "\n".join(lines)


def find_cell(cells, model, scenario):
    (cell,) = [cell for cell in cells if (cell.model, cell.scenario) == (model, scenario)]
    return cell


def execute(bundle, phone=None, **arguments):
    phone = phone or art_or_robolectric()
    apks = package(bundle, abi=phone.abi)
    output = phone.instrument(apks.app.path, apks.test.path, arguments)
    assert "OK (1 test)" in output.instrumentation, output.instrumentation[-3000:] + output.console[-3000:]
    return Executed(bundle, apks, output, read_records(output.records_file, bundle.folder))
