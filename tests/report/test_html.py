import pytest

from dgcloud.report import html
from dgcloud.schema.comparison import ComparedSide
from dgcloud.schema.contrast import Agreement
from dgcloud.schema.results import Result
from dgcloud.schema.trends import Trend, TrendPoint
from tests.support.report import samples
from tests.support.report.browser import chromium

PHONE, DESKTOP = {"width": 375, "height": 700}, {"width": 1280, "height": 800}
LANGUAGE_MODEL = {"time_to_first_token_ms": 321, "prefill_tokens_per_sec": 400, "decode_tokens_per_sec": 25}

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
    points = [TrendPoint(run_id=f"r{n}", value=9 + (n > 5), step_percent=11 if n == 6 else None) for n in range(9)]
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


OUT_OF_SIGHT = """() => [...document.querySelectorAll("td, svg text")].filter(e => {
  const box = e.getBoundingClientRect();
  return box.width > 0 && (box.right > innerWidth || box.left < 0 || box.height < 9);
}).map(e => e.textContent)"""


@pytest.mark.parametrize("metrics", [{}, LANGUAGE_MODEL], ids=["a classifier", "a language model"])
def test_a_comparison_shows_all_its_figures_at_every_width(show, metrics):
    figures = {"load_ms": 1234.5, "peak_memory_mb": 345.6, "model_size_mb": 91.7, "metrics": metrics}
    agreement = Agreement(samples=500, snr_db=21.5, cosine=0.9987, top1=0.974)
    sides = [
        ComparedSide(
            **figures,
            device="shiba:34",
            device_name="Pixel 8",
            chip="Tensor G3",
            ram_bytes=8 * 10**9,
            model=f"face_detection_full_range_sparse_{place}",
            scenario="xnnpack_4threads",
            runtime="litert",
            library="2.4.1",
            status="ok",
            median_ms=10.0 * 3**place,
            change_percent=200.0 * place,
            low_percent=190.0 * place,
            high_percent=210.0 * place,
            top1_accuracy=0.712,
            scored_samples=1000,
            agreement=agreement,
            fastest=place == 0,
            recommended=place == 0,
        )
        for place in range(3)
    ]
    results = samples.grid(3, 1, 1).model_copy(update={"comparison": sides, "gate": None})
    for result in results.results:
        result.device = "shiba:34"
    page = show(results)
    for width in (390, 660, 940, 1280):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate(OUT_OF_SIGHT) == [], width
        assert page.locator("td:visible", has_text="0.9987").count() == 3
        assert page.locator(".plot svg:visible").count() == 1
