"""What is said of a large or slow model before anything is paid for."""

import pytest

from dgcloud.errors import UsageError
from dgcloud.runs.submit import Submission, dry_run
from dgcloud.suite.request import SuiteRequest
from tests.support.language import decoders
from tests.support.runs.fakes import MemoryFarm, phones, quick_services


@pytest.fixture
def planned(project):
    size_bytes = decoders.optimum_decoder(project / "net.onnx").stat().st_size
    decoders.optimum_decoder(project / "old.onnx", seed=1)

    def call(*memories, keys=""):
        """Each of `memories` is a phone's, in multiples of the model's size."""
        devices = phones(len(memories))
        for device, memory in zip(devices, memories, strict=True):
            device.ram_bytes = memory and round(memory * size_bytes)
        model = f'[[models]]\nfile = "net.onnx"\ngenerate = {{}}\nexpected_ms = 100\npreflight = false\n{keys}\n'
        ids = [device.id for device in devices]
        (project / "dgcloud.toml").write_text(f'{model}[devices.set]\nfarm = "firebase"\ndevices = {ids}')
        services = quick_services(project / "apks", open_farm=lambda name, context: MemoryFarm(devices=devices))
        return dry_run(Submission(SuiteRequest(cwd=project), ["set"]), services), services.progress

    return call


def test_a_model_whose_weights_and_cache_fit_no_device_is_refused(planned):
    with pytest.raises(UsageError, match=r"net needs at least .* more than any device of devices.set has: p1 .* p2"):
        planned(0.5, 1.05)


def test_a_feature_needs_the_memory_of_all_its_models(planned):
    with pytest.raises(UsageError, match="twice needs at least"):
        planned(2, keys='[[features]]\nname = "twice"\nmodels = ["net", "net"]\nsecs = 1')


def test_only_the_devices_that_may_be_too_small_are_named(planned):
    _, heard = planned(0.5, 1.5, 3, None)
    (warning,) = (line for line in heard.lines if "may not fit" in line)
    assert [f"p{number}" in warning for number in range(1, 5)] == [True, True, False, False]


def test_the_minutes_count_each_generation_of_a_slow_pair(planned):
    generation_secs = 0.1 * (64 + 128 / 4)
    alone, together, apart = (
        planned(memory, keys=keys)[0].jobs[0].estimate_secs
        for memory, keys in [(9, ""), (9, 'baseline = "old.onnx"'), (3, 'baseline = "old.onnx"')]
    )
    outputs, slots, memory = 2, 6 * 4, 2 * 2
    assert (together - alone) / generation_secs == pytest.approx(outputs + slots + memory + 3 * 2, abs=0.5)
    assert (apart - alone) / generation_secs == pytest.approx(outputs + slots + memory + 6 * 3, abs=0.5)
