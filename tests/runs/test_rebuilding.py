"""`resume` makes lost results again from the logs, and never advises itself."""

import shutil

import pytest

from dgcloud.errors import IncompleteError, UsageError
from dgcloud.schema.exit_codes import exit_code

DAMAGE = {
    "deleted": lambda path: path.unlink(),
    "empty": lambda path: path.write_text(""),
    "cut off": lambda path: path.write_bytes(path.read_bytes()[:200]),
    "another document": lambda path: path.write_text("{}"),
}
damages = pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)


@damages
def test_results_and_their_verdict_are_rebuilt_without_a_new_job(bench, damage):
    bench.configure(devices=1, model_keys='baseline = "old.onnx"')
    bench.farm.phone.latency_ms = lambda device, model, side: 6 if side == "candidate" else 5
    results = bench.submit(gate=True)
    damage(bench.store.folder(results.run_id) / "results.json")
    assert bench.resume() == results == bench.store.load(None)
    assert (exit_code(results), len(bench.farm.jobs)) == (1, 3)
    assert "from its logs" in bench.services.progress


@damages
def test_without_the_logs_nothing_is_made_up(bench, damage):
    folder = bench.store.folder(bench.submit().run_id)
    damage(folder / "results.json")
    shutil.rmtree(folder / "logs")
    with pytest.raises(IncompleteError, match="logs") as raised:
        bench.resume()
    assert "dgcloud resume" not in str(raised.value)


def test_results_of_a_later_release_are_left_alone(bench):
    path = bench.store.folder(bench.submit().run_id) / "results.json"
    path.write_text('{"format": 2}')
    with pytest.raises(UsageError, match="Upgrade dgcloud"):
        bench.resume()
    assert path.read_text() == '{"format": 2}'


def test_damaged_results_point_to_resume(bench, cli):
    (bench.store.folder(bench.submit().run_id) / "results.json").write_text("{")
    assert "dgcloud resume" in cli("report").stderr


def test_a_folder_with_neither_results_nor_journal_is_not_sent_to_report(bench):
    bench.store.folder("20260101-000000-000abc").mkdir(parents=True)
    with pytest.raises(UsageError, match="neither"):
        bench.resume()
