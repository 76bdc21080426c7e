"""Each revision's configuration names its own version, and that is the one that is measured."""

import io
import shutil

import numpy as np
import pytest

from dgcloud import api
from dgcloud.errors import InfrastructureError, UsageError
from dgcloud.runs.bisecting import bisector
from dgcloud.runs.submit import Submission, dry_run, submit
from dgcloud.suite.request import SuiteRequest
from tests.support.rehearsal.server import Response
from tests.support.runs.team import Team


class RemoteTeam(Team):
    """Its `net` is on a web server."""

    def __init__(self, folder, cli, site):
        self.site = site
        super().__init__(folder, cli)
        self.publish("v1/net.onnx")
        self.git.commit()

    def publish(self, path, cost_ms=4, keys=""):
        sha256 = self.site.put_model(path, seed=next(self._seeds), rows="rows")
        self.phone.costs_ms[sha256] = cost_ms
        self.name(path, keys)
        return sha256

    def name(self, path, keys=""):
        devices = '[devices.set]\nfarm = "firebase"\ndevices = ["p1"]\n'
        (self.folder / "dgcloud.toml").write_text(f'[[models]]\nname = "net"\n{self.site.keys(path)}{keys}\n{devices}')

    def submission(self, *, changed_only=False, **options):
        return Submission(SuiteRequest(cwd=self.folder, **options), ["set"], gate=True, changed_only=changed_only)

    @property
    def was_paired(self):
        return bool(self.last.results[0].pairs)


@pytest.fixture
def team(project, cli, git, site):
    return RemoteTeam(project, cli, site)


def test_a_slower_version_fails_its_pull_request_until_it_is_accepted(team):
    team.branch()
    team.publish("v2/net.onnx", cost_ms=5)
    assert team.gate("main") == 1
    team.accept()
    assert team.gate("main") == 0
    team.publish("v3/net.onnx", cost_ms=6.5)
    assert team.gate("main") == 1


def test_a_night_pairs_with_the_version_that_last_passed_on_a_runner_that_keeps_no_cache(team, cache):
    team.nights(2)
    shutil.rmtree(cache)
    team.publish("v2/net.onnx", cost_ms=5)
    assert (team.gate(), team.was_paired) == (1, True)
    assert not (cache / "models").exists()


def test_a_night_whose_last_version_is_gone_does_not_pass_a_change(team, cache):
    team.nights(2)
    shutil.rmtree(cache)
    del team.site.replies["v1/net.onnx"]
    team.publish("v2/net.onnx")
    assert team.gate() == 5


def test_new_labels_at_an_address_cannot_excuse_a_retrain(team):
    np.save(buffer := io.BytesIO(), np.ones((2, 1, 16), np.float32))
    team.site.put("x.npy", buffer.getvalue())

    def keys(version, labels):
        team.site.put(f"{version}/labels.txt", labels)
        samples, labels = team.site.address("x.npy"), team.site.address(f"{version}/labels.txt")
        return f'dataset = {{ inputs.x.file = "{samples}", labels = "{labels}" }}'

    team.name("v1/net.onnx", keys("v1", b"0\n1\n"))
    team.git.commit()
    team.branch()
    team.publish("v2/net.onnx", keys=keys("v2", b"2\n2\n"))
    assert team.gate("main") != 0
    (change,) = team.last.gate.rule_changes
    assert (change.before, change.after) == tuple(f"{team.site.url}/{each}/labels.txt" for each in ("v1", "v2"))


def test_an_uncommitted_hash_is_not_put_down_to_head_and_is_kept_for_pairing(team):
    def run():
        team.clock.sleep(1000)
        team.last = submit(team.submission(), team.services())
        return api.exit_code(team.last)

    team.name("v1/net.onnx", "# A comment.")
    run()
    assert not team.last.selection.uncommitted
    team.publish("v2/net.onnx")
    assert (run(), team.last.selection.uncommitted, team.was_paired) == (0, True, True)
    team.publish("v3/net.onnx", cost_ms=5)
    assert (run(), team.was_paired) == (1, True)


def test_a_version_that_was_written_over_comes_from_the_cache_or_stops_the_run(team, cache):
    team.submit(gate=False)
    team.branch()
    team.publish("v1/net.onnx", cost_ms=5)
    assert team.gate("main") == 1
    shutil.rmtree(cache)
    with pytest.raises(UsageError, match=r"(?s)At main: .*an address of its own"):
        team.submit("main")
    team.publish("v2/net.onnx")
    team.site.replies["v1/net.onnx"] = Response(403)
    with pytest.raises(InfrastructureError, match="At main: "):
        team.submit("main")


def test_moving_a_model_to_an_address_changes_nothing(team):
    team.configure(names=["net"])
    team.git.commit()
    team.branch()
    team.site.put("moved.onnx", (team.folder / "net.onnx").read_bytes())
    (team.folder / "net.onnx").unlink()
    team.name("moved.onnx")
    assert (team.gate("main"), team.was_paired) == (0, False)


def test_an_address_that_no_revision_names_is_not_taken_for_unchanged(team):
    team.branch()
    team.publish("v2/net.onnx", cost_ms=8)
    team.name("v1/net.onnx")
    team.git.commit()
    with pytest.raises(UsageError, match="no revision holds it"):
        submit(team.submission(models=[team.site.address("v2/net.onnx")], against="main"), team.services())


def test_changed_only_sees_a_new_hash_of_the_model_or_of_its_data(team):
    def left_out():
        team.git.commit()
        return dry_run(team.submission(against="main", changed_only=True), team.services()).left_out

    def with_input(value):
        np.save(buffer := io.BytesIO(), np.full((1, 16), value, np.float32))
        team.site.put(f"{value}.npy", buffer.getvalue())
        return f'inputs.x.file = "{team.site.address(f"{value}.npy")}"'

    team.name("v1/net.onnx", with_input(1))
    team.git.commit()
    team.branch()
    assert left_out()
    team.name("v1/net.onnx", with_input(2))
    assert not left_out()
    team.publish("v2/net.onnx", keys=with_input(1))
    assert not left_out()


def test_bisect_fetches_each_commits_version_and_skips_one_that_is_gone(team):
    commits = []
    for number, cost_ms in enumerate([4, 4, 6, 6], 2):
        team.publish(f"v{number}/net.onnx", cost_ms)
        commits.append(team.git.commit())
    del team.site.replies["v2/net.onnx"]
    with bisector("HEAD~4", "HEAD", team.submission(), team.services()) as search:
        found = search.find()
    assert found.first_bad == commits[2]


def test_a_model_that_is_limited_to_other_sets_is_not_fetched(team):
    team.site.put_model("large.onnx", rows="rows")
    large = f'[[models]]\n{team.site.keys("large.onnx")}devices = ["host"]\n'
    team.name("v1/net.onnx", large)
    team.git.commit()
    team.branch()
    team.publish("v2/net.onnx", keys=large)
    assert team.gate("main") == 0
    assert {request.path for request in team.site.requests} == {"/v1/net.onnx", "/v2/net.onnx"}
