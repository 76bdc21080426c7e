"""A nightly on runners that keep nothing: it goes red on the right nights, alerts once, and shows on the dashboard."""

import hashlib
import shutil

from bs4 import BeautifulSoup

from dgcloud import api
from dgcloud.runs.submit import Submission, submit
from dgcloud.suite.request import SuiteRequest
from tests.support.runs.team import DAY_SECS, Phone

MB = 1_000_000


class HungryPhone(Phone):
    """Also knows which model files need more memory."""

    def __init__(self, costs_ms):
        super().__init__()
        self.costs_ms, self.peaks_mb = costs_ms, {}

    def _cell(self, sides, case, device, dice):
        cell = super()._cell(sides, case, device, dice)
        peaks_bytes = [self.peaks_mb.get(side.workload.file.identity_sha256, 100) * MB for side in sides]
        memories = [cell.memory.model_copy(update={"peak_bytes": peak_bytes}) for peak_bytes in peaks_bytes]
        cell.memory = memories[-1]
        if cell.pairs:
            cell.pairs.baseline_memory, cell.pairs.candidate_memory = memories
        return cell


def test_fifteen_nights(team, shared_folder, cli, tmp_path_factory, monkeypatch):
    runner = tmp_path_factory.mktemp("runner")
    team.phone = HungryPhone(team.phone.costs_ms)
    team.configure(tables=f"[history]\nstore = '{shared_folder.url}'\n")
    sound_other = (team.folder / "other.onnx").read_bytes()

    def on_fresh_runner(work):
        shutil.rmtree(runner)
        team.git("clone", "--quiet", team.folder, runner / "checkout")
        with monkeypatch.context() as patch:
            patch.setenv("DGCLOUD_CACHE", str(runner / "cache"))
            patch.chdir(runner / "checkout")
            return work(runner / "checkout")

    def gate(checkout):
        team.clock.sleep(DAY_SECS)
        results = submit(Submission(SuiteRequest(cwd=checkout), ["set"], gate=True), team.services())
        return api.exit_code(results), results.gate.failure

    def dashboard(checkout):
        assert cli("history", "--out", "site").returncode == 0
        page = BeautifulSoup((checkout / "site/index.html").read_text(encoding="utf-8"), "html.parser")
        assert all((checkout / "site" / link["href"]).is_file() for link in page.select("a.run"))
        return page

    def grow_memory():
        team.retrain(name="other")
        team.phone.peaks_mb[hashlib.sha256((team.folder / "other.onnx").read_bytes()).hexdigest()] = 130

    changes = {
        1: lambda: cli("accept", "--reason", "First version"),
        6: lambda: team.retrain(cost_ms=4.8),
        9: grow_memory,
        11: lambda: cli("accept", "net", "--reason", "Worth 20%"),
        13: lambda: (team.folder / "other.onnx").write_bytes(sound_other),
    }
    commits, answers, pages = {}, {}, {}
    for night in range(1, 16):
        changes.get(night, lambda: None)()
        commits[night] = team.git.commit()[:10]
        answers[night] = on_fresh_runner(gate)
        if night in (10, 15):
            pages[night] = on_fresh_runner(dashboard)

    assert {night: code for night, (code, _) in answers.items() if code} == dict.fromkeys(range(6, 13), 1)
    assert [night for night, (_, failure) in answers.items() if failure == "new"] == [6, 9]
    assert [night for night, (_, failure) in answers.items() if failure == "known"] == [7, 8, 10, 11, 12]

    memory, latency = pages[10].select("#red article")
    for card, model, check, night in ((latency, "net", "latency", 6), (memory, "other", "memory_growth", 9)):
        assert card.select("h3 b")[1].text.startswith(model) and card.select_one(".check").text == check
        assert [code.text for code in card.select(".commits code")] == [commits[night]]
        assert "Another version" in card.text and "First version" in card.text

    assert "Nothing is red" in pages[15].h1.text
    (mended,) = (each for each in pages[15].select("#ended > details") if "memory_growth" in each.text)
    assert [code.text for code in mended.select("code")] == [commits[9], commits[13]]
    accepted = pages[15].select_one("#acceptances .cell:-soup-contains('Worth 20%')")
    assert [code.text for code in accepted.select("code")] == [commits[6]]
    assert len(pages[15].select("#runs li")) == 15
