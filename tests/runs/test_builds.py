"""A slower Android build of llama.cpp, as `bisect` meets it."""

import shutil

import pytest

from dgcloud.apk.builds import files
from dgcloud.errors import UsageError
from dgcloud.runs.bisecting import bisector
from dgcloud.runs.submit import Submission, submit
from dgcloud.schema.devices import Device
from dgcloud.suite.request import SuiteRequest
from tests.support.language import gguf_models, llama_builds
from tests.support.phone.scripted import ScriptedPhone

CONFIG = """
[[models]]
file = "net.gguf"
[runtimes."llama.cpp"]
archive = "llama.tar.gz"
[devices.set]
farm = "firebase"
devices = ["p1"]
"""


class Phone(ScriptedPhone):
    def time_ms(self, device, case, role, side):
        return 15 if side.library == f"build-{files.digest_of(llama_builds.archive(llama_builds.OLD))}" else 10


@pytest.fixture
def commits(bench, git):
    """The model is retrained, the build is replaced by a slower one, and the model is retrained again."""
    bench.farm.phone, bench.farm.devices = Phone(), [Device(id="p1", name="", abis=["x86_64"])]
    (bench.folder / "dgcloud.toml").write_text(CONFIG)
    made = []
    for seed, number in ((0, llama_builds.NEW), (1, llama_builds.NEW), (1, llama_builds.OLD), (2, llama_builds.OLD)):
        gguf_models.llama(bench.folder / "net.gguf", gguf_models.llama_weights(seed))
        shutil.copy(llama_builds.archive(number), bench.folder / "llama.tar.gz")
        made.append(git.commit())
    return made


def gated(bench, against):
    return submit(Submission(SuiteRequest(cwd=bench.folder, against=against), ["set"], gate=True), bench.services)


def test_bisect_names_the_commit_of_a_slower_build(bench, commits):
    with bisector(commits[0], "main", Submission(SuiteRequest(cwd=bench.folder), ["set"]), bench.services) as search:
        assert search.find().first_bad == commits[2]


def test_a_build_for_another_abi_starts_no_job(bench, commits):
    bench.farm.devices = [Device(id="p1", name="", abis=["arm64-v8a"])]
    with pytest.raises(UsageError, match="is for x86_64, and its devices need arm64-v8a"):
        gated(bench, commits[0])
    assert not bench.farm.jobs
