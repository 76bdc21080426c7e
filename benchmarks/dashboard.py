"""The dashboard of 1,000 runs of 80 cells: writing it, writing it again after one more run, and opening it.

    python -m benchmarks.dashboard [--runs 1000] [--repeats 5] [--keep FOLDER]

Opening is from the start of navigation, in a fresh browser context, until a screenful of charts is drawn. Exits 1
if the median is over 2 s.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from benchmarks.history import ROOT, fill
from dgcloud.store.runs import Store
from tests.report.browser import chromium

SAMPLES = 300
TARGET_SECS = 2
DRAWN = """() => {
  document.querySelector("#over-time")?.scrollIntoView();
  const seen = [...document.querySelectorAll("#charts figure")]
    .filter(card => card.getBoundingClientRect().top < innerHeight);
  return seen.length && seen.every(card => "drawn" in card.dataset) && performance.now();
}"""


def write(store):
    """Gives the seconds of processor time, and those by the clock."""
    before, began = os.times(), time.monotonic()
    arguments = [sys.executable, "-m", "dgcloud", "history", "--out", "site"]
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    subprocess.run(arguments, cwd=store.root.parent, env=environment, capture_output=True, check=True)
    after = os.times()
    used_secs = after.children_user + after.children_system - before.children_user - before.children_system
    return f"{used_secs:.1f} s of processor time, {time.monotonic() - began:.1f} s in all"


def opening_secs(browser, index):
    """Gives the seconds by the clock, and the processor time of the page's main thread."""
    page = browser.new_page(viewport={"width": 1280, "height": 800})
    tools = page.context.new_cdp_session(page)
    tools.send("Performance.enable", {"timeDomain": "threadTicks"})
    page.goto(index.as_uri(), wait_until="commit")
    while not (drawn_ms := page.evaluate(DRAWN)):
        time.sleep(0.02)
    used = {each["name"]: each["value"] for each in tools.send("Performance.getMetrics")["metrics"]}
    page.close()
    return drawn_ms / 1000, used["TaskDuration"]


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
        with chromium() as browser:
            openings = [opening_secs(browser, site / "index.html") for _ in range(arguments.repeats)]
    times_secs, used_secs = zip(*openings, strict=True)
    print(f"The page's main thread, while opening: {median(used_secs):.2f} s of processor time")
    print(f"Opening it: {median(times_secs):.2f} s, from {min(times_secs):.2f} to {max(times_secs):.2f} s")
    return 0 if median(times_secs) <= TARGET_SECS else 1


if __name__ == "__main__":
    sys.exit(main())
