import pytest

from dgcloud.report import html
from dgcloud.schema.results import Result
from dgcloud.schema.trends import Trend, TrendPoint
from tests.report import samples
from tests.report.browser import chromium

PHONE, DESKTOP = {"width": 375, "height": 700}, {"width": 1280, "height": 800}

# WCAG's contrast ratio for the worst text on the page, against the nearest opaque background.
WORST_CONTRAST = """() => {
  const channels = colour => colour.match(/[\\d.]+/g).map(Number);
  const light = colour => channels(colour).slice(0, 3).map(c => c / 255)
    .map(c => c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4)
    .reduce((sum, c, i) => sum + c * [0.2126, 0.7152, 0.0722][i], 0.05);
  const behind = e => (c => channels(c)[3] === 0 ? behind(e.parentElement) : c)(getComputedStyle(e).backgroundColor);
  return Math.min(...[...document.querySelectorAll("h1, p, b, a, small, dt, dd, td, figcaption")].map(e => {
    const [a, b] = [light(getComputedStyle(e).color), light(behind(e))];
    return Math.max(a, b) / Math.min(a, b);
  }));
}"""


@pytest.fixture(scope="module")
def browser():
    with chromium() as opened:
        yield opened


@pytest.fixture
def show(browser, tmp_path):
    pages = []

    def opened(results, trends=(), **options):
        (path := tmp_path / "report.html").write_text(html.render(results, trends), encoding="utf-8")
        pages.append(page := browser.new_page(**{"viewport": DESKTOP} | options))
        requests, errors = [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: errors.append(message.text))
        page.goto(path.as_uri())
        assert (requests, errors) == ([path.as_uri()], [])
        return page

    yield opened
    for page in pages:
        page.close()


def test_one_cell_shows_its_verdict_first_and_every_chart(show):
    points = [TrendPoint(run_id=f"r{n}", median_ms=9 + (n > 5), step_percent=11 if n == 6 else None) for n in range(9)]
    page = show(
        samples.grid(1, 1, 1), [Trend(model="classifier", scenario="cpu_1thread", device="phone1:34", points=points)]
    )
    assert "Gate failed" in page.inner_text("body").splitlines()[0]
    titles = ["Candidate (above) and baseline (below)", "Latency over time", "Median over 9 runs", "Slowest operators"]
    assert page.locator("h3:visible").all_inner_texts() == titles
    assert page.locator("path.hot").bounding_box()["width"] > 50
    assert "A step of +11.0% from run r6" in page.inner_text("body")


def test_400_cells_fit_a_phone_and_each_opens_from_the_grid(show):
    page = show(samples.grid(5, 4, 20), viewport=PHONE)
    assert page.locator(".grid td a").count() == 400
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    assert not page.locator("#cell-400").is_visible()
    page.locator("a[href='#cell-400']").click()
    assert page.locator("#cell-400").is_visible()


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_it_is_readable_in_either_scheme_and_without_colour(show, scheme):
    page = show(samples.grid(2, 2, 3), color_scheme=scheme)
    assert page.evaluate(WORST_CONTRAST) >= 4.5
    assert "FAIL" in page.inner_text(".grid a.regression")
    assert all("missing" in text for text in page.locator(".grid a.incomplete").all_inner_texts())


def test_names_stay_text(show):
    name = "\"'></svg></title><img src=x><script>document.title='run'</script>" + "w" * 200
    cell = samples.measured(name, name, name)
    cell.profile[0].name = name
    failed = Result(model=name, scenario="s", device=name, status="failed", error=name)
    page = show(samples.judged([cell, failed], run_id=name, warnings=[name]), viewport=PHONE)
    assert page.locator("img, script").count() == 0
    assert name in page.inner_text(".findings")
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
