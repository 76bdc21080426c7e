"""The dashboard of 1,000 runs of 80 cells: writing it, writing it again after one more run, and opening it.

    python -m benchmarks.dashboard [--runs 1000] [--repeats 5] [--keep FOLDER]

Opening is from the start of navigation, in a fresh browser context, until a screenful of charts is drawn. Exits 1
if the median is over 2 s. A long history opens on its last 90 days, so a link to all of it is timed too.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from benchmarks.history import fill
from benchmarks.releases import ROOT
from dgcloud.store.runs import Store
from tests.support.report.browser import chromium

SAMPLES = 300
TARGET_SECS = 2
# It waits for changes, because polling would add to the time that it measures.
DRAWN = """() => new Promise(done => {
  const charts = document.getElementById("charts");
  const check = () => {
    document.getElementById("over-time").scrollIntoView();
    const seen = [...charts.children].filter(card => card.getBoundingClientRect().top < innerHeight);
    if (seen.length && seen.every(card => "drawn" in card.dataset)) done(performance.now());
  };
  new MutationObserver(check).observe(charts, { childList: true });
  new MutationObserver(check).observe(charts, { subtree: true, attributeFilter: ["data-drawn"] });
  check();
})"""


def write(store):
    """Gives the seconds of processor time, and those by the clock."""
    before, began = os.times(), time.monotonic()
    arguments = [sys.executable, "-m", "dgcloud", "history", "--out", "site"]
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    subprocess.run(arguments, cwd=store.root.parent, env=environment, capture_output=True, check=True)
    after = os.times()
    used_secs = after.children_user + after.children_system - before.children_user - before.children_system
    return f"{used_secs:.1f} s of processor time, {time.monotonic() - began:.1f} s in all"


def opening_secs(browser, address):
    """Gives the seconds by the clock, and the processor time of the page's main thread."""
    page = browser.new_page(viewport={"width": 1280, "height": 800})
    tools = page.context.new_cdp_session(page)
    tools.send("Performance.enable", {"timeDomain": "threadTicks"})
    page.goto(address, wait_until="domcontentloaded")
    drawn_ms = page.evaluate(DRAWN)
    used = {each["name"]: each["value"] for each in tools.send("Performance.getMetrics")["metrics"]}
    page.close()
    return drawn_ms / 1000, used["TaskDuration"]


def report_opening(title, browser, address, repeats):
    secs, used_secs = map(median, zip(*(opening_secs(browser, address) for _ in range(repeats)), strict=True))
    print(f"{title}: {secs:.2f} s, with {used_secs:.2f} s of processor time in the page's main thread", flush=True)
    return secs


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="a new folder to work in, which is left there")
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        store = Store.at(arguments.keep or Path(scratch))
        fill(store, arguments.runs, SAMPLES)
        latest = store.folder(store.run_ids()[-1])
        aside = latest.rename(store.root / "aside")
        print(f"Writing it, with nothing cached: {write(store)}", flush=True)
        aside.rename(latest)
        print(f"Writing it again, after one more run: {write(store)}", flush=True)
        site = store.root.parent / "site"
        print(f"Size: {sum(path.stat().st_size for path in site.rglob('*')) / 1e6:.0f} MB", flush=True)
        index = (site / "index.html").as_uri()
        with chromium() as browser:
            secs = report_opening("Opening it", browser, index, arguments.repeats)
            report_opening("Opening it on every run", browser, f"{index}#days=all", arguments.repeats)
    return 0 if secs <= TARGET_SECS else 1


if __name__ == "__main__":
    sys.exit(main())
