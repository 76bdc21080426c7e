"""`history --out`, in a real browser."""

import json
import os

import pytest

from dgcloud.progress import Progress
from dgcloud.runs.dashboard import write_dashboard
from dgcloud.schema.acceptance import Acceptance
from dgcloud.schema.results import Problem, Selection
from dgcloud.store.acceptances import write_acceptance
from dgcloud.store.history import Scope
from dgcloud.store.project import Project
from dgcloud.store.runs import RESULTS_FILE, Store
from tests.support.gate.runs import STEADY_MS, cell, nights, run, save, unmeasured
from tests.support.report.browser import chromium
from tests.support.repository import Repository

HOSTILE = "</script><img src=x onerror=alert(1)><a href='//x.invalid'>%{y}</a> \"&amp; {{7*7}} ${x} #&=" + "w" * 60


@pytest.fixture(scope="module")
def browser():
    with chromium() as opened:
        yield opened


@pytest.fixture
def show(browser):
    """Opens a page, and afterwards checks that it asked for nothing beyond its folder and logged nothing."""
    pages, requests, complaints = [], [], []

    def opened(folder_address, width=1280, served_from=None):
        pages.append(page := browser.new_page(viewport={"width": width, "height": 900}, has_touch=width < 500))
        page.on("request", lambda request: requests.append(request.url.startswith(folder_address) or request.url))
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda said: complaints.append(str(said)))
        if served_from:
            page.route(
                "**", lambda route: route.fulfill(path=served_from / route.request.url[len(folder_address) + 1 :])
            )
        page.goto(f"{folder_address}/index.html")
        return page

    yield opened
    for page in pages:
        page.close()
    assert (set(requests), complaints) == ({True}, [])


def write(project, **options):
    write_dashboard(Store.at(), project / "site", Progress(), **options)
    return project / "site"


def drawn(page, name):
    """The values of each trace of the first chart, once that shows the metric."""
    card = page.locator(f'#charts figure:has([aria-label^="{name}"])').first
    card.scroll_into_view_if_needed()
    chart = page.locator(f'#charts figure[data-drawn] [aria-label^="{name}"]').first
    return chart.evaluate("chart => chart.data.map(trace => trace.y)")


def grown(name="net", device="p1", commits=(None, None), peak_mb=150):
    """Six good nights, and two in which memory has grown on two devices."""
    levels = [(median_ms, 100, commits[0]) for median_ms in STEADY_MS] + [(20, peak_mb, commits[1])] * 2
    return save(
        *(
            run(*(cell(ms, model=name, device=each, peak_mb=mb) for each in (device, "p2")), night=n, git_commit=commit)
            for n, (ms, mb, commit) in enumerate(levels)
        )
    )


def test_it_opens_on_what_is_red_and_leads_to_the_chart_and_the_report(project, git, show):
    repository = Repository(project)
    for subject in ("Start", "Tidy", "Widen the net"):
        repository("commit", "--allow-empty", "-m", subject)
    commits = [repository("rev-parse", name).strip() for name in ("HEAD~2", "HEAD")]
    run_ids = grown(commits=commits)
    page = show(write(project).as_uri())
    assert "1 failure now" in page.inner_text("h1")
    card = page.inner_text("#red article")
    for said in ("net / cpu on p1, p2", "memory_growth", "2024-01-07 00:00, in 2 runs", "Tidy", "Widen the net"):
        assert said in card
    assert "Start" not in card
    assert drawn(page, "median latency")[0] == [*STEADY_MS, 20, 20]

    page.click("#red .to-chart")
    assert drawn(page, "peak memory")[:2] == [[100] * 6 + [150] * 2] * 2
    page.select_option("[name=device]", "p2")
    page.locator(".legend:not(:has-text('p1'))").wait_for()
    assert drawn(page, "peak memory")[0] == [100] * 6 + [150] * 2
    assert drawn(page, "peak memory")[-1] == [150, 150]  # The failed runs' marks.
    page.locator(".chart .trace").first.locator(".point").nth(2).click(force=True)
    page.click(".chosen a:has-text('2024-01-03')")
    assert run_ids[2] in page.inner_text("header")


def test_hostile_names_stay_text_and_fit_a_phone(project, git, show):
    repository = Repository(project)
    for _ in "ab":
        repository("commit", "--allow-empty", "-m", HOSTILE)
    grown(HOSTILE, HOSTILE, [repository("rev-parse", name).strip() for name in ("HEAD^", "HEAD")])
    signed = Acceptance(model=HOSTILE, fingerprint="f", accepted_at="2020-01-01", accepted_by=HOSTILE, reason=HOSTILE)
    write_acceptance(Project.of(Store.at(), None), signed)
    page = show(write(project).as_uri(), width=390)
    page.click("#red .to-chart")
    assert drawn(page, "peak memory")[0][-1] == 150
    page.locator(".chart .trace").first.locator(".point").nth(2).tap(force=True)
    page.locator(".chosen a:has-text('2024-01-03')").wait_for()
    assert page.input_value("[name=model]") == HOSTILE
    for place in ("#red h3", "#red .commits", "#acceptances", "figure h3", ".legend", "#choices"):
        assert HOSTILE in page.inner_text(place), place
    assert page.locator("img, a[href*='x.invalid']:not(.to-chart)").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_phones_are_named_as_in_a_report(cli, project, show):
    save(*nights(peak_mb=100), run(cell(peak_mb=150, device_name="Pixel 8")))
    page = show(write(project).as_uri())
    page.select_option("[name=device]", "shiba:34")
    assert drawn(page, "median latency")[0] == [*STEADY_MS, 20]
    for place in ("#red h3", ".legend", ".chosen", "[name=device]"):
        assert "Pixel 8 (shiba:34)" in page.inner_text(place), place
    assert "Pixel 8 (shiba:34)" in cli("history").stdout


def test_it_works_under_any_path_of_a_web_server(project, show):
    save(*nights())
    site = write(project)
    page = show("https://pages.invalid/team/benchmarks", served_from=site)
    assert "Nothing is red" in page.inner_text("h1")
    assert drawn(page, "median latency")[0] == list(STEADY_MS)


def red_cells(cli, *arguments):
    done = cli("history", "--out", "site", "--json", *arguments)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["red_cells"]


def test_a_fault_that_no_cell_shows_is_red_until_a_whole_run(cli, project):
    crash = Problem(kind="native_crash", message="SIGSEGV at exit")
    save(*nights(), *(run(cell(), night=night, complete=False, problems=[crash]) for night in (10, 11)))
    assert red_cells(cli) == ["the whole run on pixel-set"]
    assert "SIGSEGV at exit" in (project / "site/index.html").read_text(encoding="utf-8")
    save(run(cell(), night=12))
    assert red_cells(cli) == []


def test_a_checkout_that_is_behind_is_not_shown_as_green(project, git):
    repository = Repository(project)
    commits = [repository.commit(), repository.commit()]
    on_main, on_side = (Selection(device_set="pixel-set", branch=branch) for branch in ("main", "side"))
    save(*nights(peak_mb=100), run(cell(peak_mb=100), night=11, git_commit=commits[0], selection=on_main))
    save(run(cell(peak_mb=100), night=12, git_commit=commits[1], selection=on_side))
    repository("reset", "--hard", "HEAD^")
    assert "Nothing is red" in (write(project) / "index.html").read_text(encoding="utf-8")

    save(run(cell(peak_mb=200), night=13, git_commit=commits[1], selection=on_main))
    page = (write(project) / "index.html").read_text(encoding="utf-8")
    assert "This checkout is behind" in page and "1 later run of main" in page


def test_flags_that_match_no_cell_leave_the_dashboard_as_it_is(cli, project):
    grown()
    before = (write(project) / "index.html").read_bytes()
    done = cli("history", "--out", "site", "--device", "p3")
    assert (done.returncode, "No stored run has a cell that matches" in done.stderr) == (2, True)
    assert (project / "site/index.html").read_bytes() == before


def test_red_follows_todays_rules_and_the_flags(cli, project):
    grown()
    assert red_cells(cli) == ["net / cpu on p1", "net / cpu on p2"]
    assert red_cells(cli, "--device", "p2", "--last", "1") == ["net / cpu on p2"]
    (project / "dgcloud.toml").write_text("[gate]\nmax_memory_growth_percent = 60\n")
    assert red_cells(cli) == []


def test_a_lost_night_mends_nothing_but_dropping_the_model_does(cli):
    grown()
    save(run(*(unmeasured("missing", device=device) for device in ("p1", "p2")), night=20))
    assert len(red_cells(cli)) == 2
    save(run(cell(model="other", device="p1"), cell(model="other", device="p2"), night=21))
    assert not any(label.startswith("net") for label in red_cells(cli))


def test_an_uncommitted_experiment_is_not_the_teams_failure(cli):
    save(*nights(peak_mb=100))
    experiment = cell(peak_mb=300, conditions={"model_sha256": "e" * 64})
    save(run(experiment, selection=Selection(device_set="pixel-set", uncommitted=True)))
    assert red_cells(cli) == []


def test_a_run_that_is_incomplete_through_no_cell_is_not_shown_as_green(project):
    save(*nights(), run(cell(), complete=False))
    for scope, title in ((Scope(), "1 failure now"), (Scope(filter="net"), "The latest run is incomplete")):
        assert title in (write(project, scope=scope) / "index.html").read_text(encoding="utf-8")


def test_writing_again_keeps_the_reports_that_stand_and_the_users_files(project):
    first, second, *_ = save(*nights())
    site = write(project)
    (site / "CNAME").write_text("mine")
    (site / "reports/notes.html").write_text("mine")
    scripts = set((site / "scripts").iterdir())
    for report in (site / "reports").iterdir():
        os.utime(report, (0, 0))
    (latest,) = save(run(cell()))
    write(project, last=6)
    assert (site / f"reports/{second}.html").stat().st_mtime == 0
    assert (site / f"reports/{latest}.html").exists() and not (site / f"reports/{first}.html").exists()
    assert (site / "CNAME").exists() and (site / "reports/notes.html").exists()
    assert len(set((site / "scripts").iterdir())) == len(scripts)


def test_a_damaged_run_is_named_on_the_page_and_no_run_is_no_error(cli, project):
    assert red_cells(cli) == []
    assert "No run yet" in (project / "site/index.html").read_text(encoding="utf-8")
    damaged = save(*nights())[2]
    (Store.at().folder(damaged) / RESULTS_FILE).write_text("{")
    assert f"Skipped run {damaged}" in (write(project) / "index.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("arguments", [["--out", "."], ["--out", "index.html"], ["--out", "site", "--until", "2"]])
def test_it_replaces_no_file_of_the_users(cli, project, arguments):
    save(*nights())
    (project / "index.html").write_text("mine")
    assert cli("history", *arguments).returncode == 2
    assert (project / "index.html").read_text() == "mine"
