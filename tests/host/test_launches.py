"""Launches on this computer, each in a new interpreter."""

import json
import sys

import pytest

from dgcloud.host import launches
from dgcloud.host.execution import execute
from dgcloud.progress import Progress
from dgcloud.suite.loading import load_suite
from dgcloud.suite.planning import make_plans
from dgcloud.suite.request import SuiteRequest
from tests.support import needs
from tests.support.models import onnx_model, tflite_model

QUICK = "[timing]\nnum_runs = 3\nmin_secs = 0\nwarmup_min_secs = 0\nload_runs = 1\nmax_secs = 0.001\n"
"""Its `max_secs` ends the launches after one round."""


def test_a_feature_of_two_runtimes_launches_with_and_without_the_caches_of_both(cli, project):
    needs.modules("ai_edge_litert")
    onnx_model(project / "first.onnx")
    tflite_model(project / "second.tflite")
    models = '[[models]]\nfile = "first.onnx"\n[[models]]\nfile = "second.tflite"\n'
    feature = '[[features]]\nname = "both"\nmodels = ["first", "second"]\nsecs = 0.1\nrest_secs = 0\n'
    (project / "dgcloud.toml").write_text(f"{QUICK}{models}{feature}gate = {{ max_first_result_ms = 0.5 }}")
    done = cli("submit", "--gate", "--json")
    assert done.returncode == 1, done.stderr
    first, _, both = json.loads(done.stdout)["results"]
    own = both["launches"]
    assert (first["launches"], own["cache_error"]) == (None, None)
    assert own["cache_size_bytes"] > (project / "first.onnx").stat().st_size
    assert own["first_samples_ms"] == [both["metrics"]["first_result_ms"]] != own["later_samples_ms"]


class Impatient(launches.Watchdog):
    def watching(self, limit_secs, kill):
        return super().watching(0.5, kill)


@pytest.mark.parametrize(
    ("fault", "watchdog", "words"),
    [
        ("os.abort()", launches.Watchdog, "A launch crashed with SIGABRT"),
        ("time.sleep(600)", Impatient, "A launch hangs"),
    ],
    ids=["crash", "hang"],
)
def test_a_launch_that_goes_wrong_fails_only_its_cell(project, monkeypatch, fault, watchdog, words):
    script = (
        "import os, sys, time\nfrom pathlib import Path\nfrom dgcloud.host import launch\n"
        "from dgcloud.host.process import watchdog\n"
        f"def faulty(*given, **named):\n    watchdog.beat()\n    {fault}\n"
        "launch._launch = faulty\nlaunch.main(Path(sys.argv[1]), [])\n"
    )
    (project / "faulty.py").write_text(script)
    for name in ("bad", "good"):
        onnx_model(project / f"{name}.onnx")
    models = '[[models]]\nfile = "bad.onnx"\ncold_start = true\n[[models]]\nfile = "good.onnx"\n'
    (project / "dgcloud.toml").write_text(QUICK + models)
    suite = load_suite(SuiteRequest(cwd=project))
    (bundle,) = make_plans(suite, project / "plans", for_phones=False, progress=Progress()).bundles
    monkeypatch.setattr(launches, "_command", lambda folder, modules: [sys.executable, "faulty.py", str(folder)])
    monkeypatch.setattr(launches, "Watchdog", watchdog)
    bad, good = (record for record in execute(bundle) if record.type == "cell")
    assert (bad.status, good.status) == ("failed", "ok")
    assert bad.error.startswith(words)
