"""What is said or refused before the first job, because it would otherwise be learnt from the bill."""

import pytest

from dgcloud.apk import beside
from dgcloud.errors import UsageError
from dgcloud.farms.port import BesideLimits
from dgcloud.progress import Progress
from dgcloud.runs.pinning import accept_runs
from dgcloud.schema.acceptance import Signature
from dgcloud.schema.exit_codes import exit_code
from tests.runs.test_money import assert_nothing_spent
from tests.support.runs.fakes import phones

PAIRED = 'baseline = "old.onnx"'


def said_before_paying(bench, text):
    lines = bench.services.progress.lines
    lines.clear()
    bench.submit(gate=True, detach=True)
    first_job = next(at for at, line in enumerate(lines) if line.startswith("Starting j1"))
    return next((line for line in lines[:first_job] if text in line), None)


@pytest.mark.parametrize("model_keys", ["", PAIRED])
def test_the_same_work_in_an_unfinished_run_is_named_and_submitted_all_the_same(bench, model_keys):
    bench.configure(model_keys=model_keys)
    live = bench.submit(gate=True, detach=True).run_id
    warning = said_before_paying(bench, "unfinished")
    assert f"`dgcloud resume {live}`" in warning and f"`dgcloud cancel {live}`" in warning
    assert len(bench.farm.jobs) == 2


@pytest.mark.parametrize("change", ["finished", "cancelled", "other plan", "other devices", "damaged"])
def test_a_run_that_is_over_or_does_other_work_is_not_named(bench, change):
    folder = bench.store.folder(bench.submit(detach=True).run_id)
    config = bench.folder / "dgcloud.toml"
    {
        "finished": bench.resume,
        "cancelled": bench.cancel,
        "other plan": lambda: bench.configure(models=2),
        "other devices": lambda: config.write_text(config.read_text().replace('"p1", "p2"', '"p3"')),
        "damaged": lambda: (folder / "journal.json").write_text("{"),
    }[change]()
    assert not said_before_paying(bench, "unfinished")


def test_abis_that_fit_no_device_are_refused(bench):
    bench.configure(tables='[runtimes.onnx]\nabis = ["x86_64"]')
    bench.farm.devices = phones(2, abis=["arm64-v8a"])
    for attempt in (bench.dry_run, bench.submit):
        with pytest.raises(UsageError, match=r"(?s)devices.set.*x86_64.*arm64-v8a.*\[runtimes.onnx\]"):
            attempt()
    assert_nothing_spent(bench)


@pytest.mark.parametrize("abis", [["x86_64"], []])
def test_abis_that_may_fit_some_device_get_a_warning_in_a_dry_run(bench, abis):
    bench.configure(tables='[runtimes.onnx]\nabis = ["x86_64"]')
    bench.farm.devices = [phones(1, abis=["arm64-v8a"])[0], phones(2, abis=abis)[1]]
    bench.dry_run()
    assert "leave out arm64-v8a, so the benchmark will not load on p1" in bench.services.progress


def test_a_pin_of_devices_that_the_set_has_lost_is_named(bench):
    accept_runs(bench.store, [bench.submit().run_id], Signature(accepted_at="2026-01-01"), Progress())
    bench.configure(devices=3)
    assert not said_before_paying(bench, "pinned")
    bench.configure(devices=1)
    warning = said_before_paying(bench, "pinned")
    assert "p2" in warning and "baseline accept" in warning
    assert exit_code(bench.resume()) == 4


@pytest.mark.parametrize(
    "capacity", [beside.Capacity("appcenter", 500, None), beside.Capacity("aws", 100, BesideLimits(max_bytes=500))]
)
@pytest.mark.parametrize("sizes_bytes", [[539], [10, 539], [300, 301]])
def test_a_filter_is_advised_only_where_each_model_fits_alone(capacity, sizes_bytes):
    with pytest.raises(UsageError) as raised:
        beside.check_models(sizes_bytes, capacity, "The models")
    assert ("--filter" in raised.value.remedy) == (max(sizes_bytes) < 500)
