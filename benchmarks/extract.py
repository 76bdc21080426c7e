"""How `dgcloud extract` compares with `grep -c` on a large logcat, and how much memory it takes.

    python benchmarks/extract.py              200 MB
    python benchmarks/extract.py 200 2000     and 2 GB, to show that time is linear and memory constant

Start-up, which is the time for the same results with no noise around them, is subtracted. Needs a Unix.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

MAX_RATIO = 10
MAX_MEMORY_MB = 100
CELLS = 20

CHATTER = [
    ("I", "ActivityManager", "Start proc {n}:com.acme.app{n}/u0a{n} for broadcast {{com.acme.app/.SyncReceiver}}"),
    ("D", "EGL_emulation", "app_time_stats: avg={n}.64ms min=2.29ms max=5404.50ms count={n}"),
    ("D", "WifiScoreReport", "rssi=-{n} freq=5180 txLinkSpeed=866 score=60 failed: no default network"),
    ("W", "vendor.hal", 'dlopen failed: library "libsensor{n}.so" not found'),
    ("W", "System.err", "\tat android.app.ActivityThread.handleMessage(ActivityThread.java:{n})"),
    ("I", "system_server", "Background concurrent copying GC freed {n}(12MB) AllocSpace objects, paused 120us"),
    ("V", "WindowManager", "Relayout Window{{{n} u0 StatusBar}}: viewVisibility=0 req=1080x132"),
    ("E", "NetworkMonitor", "PROBE_HTTP probe failed with exception java.net.UnknownHostException: attempt {n}"),
]
# Lines that must be parsed to be dismissed. One in 500 is far more than a phone writes.
DECOYS = [
    ("I", "lowmemorykiller", "Kill 'com.acme.app{n}' ({n}), uid 10111, oom_score_adj 905 to free 81234kB rss"),
    ("I", "ActivityManager", "Process com.acme.app{n} (pid {n}) has died: cch CEM"),
    ("D", "Choreographer", "Frame took {n} ns to draw"),
]
DECOY_SHARE = 0.002

# In a child, so that this process stays small: a child's peak memory starts from its parent's.
RECORDS = f"""
from tests.support.logs.recordings import cell, flat, framed
print(*flat(framed(*(cell(case, samples=500) for case in range({CELLS})))), sep="\\n")
"""


def entry(level: str, tag: str, message: str, pid: int) -> str:
    return f"12-01 10:{pid % 60:02}:00.{pid % 1000:03} {pid:>5} {pid + 7:>5} {level} {tag:<8}: {message}\n"


def noise(size_bytes: int) -> bytes:
    dice, text = random.Random(0), bytearray()
    while len(text) < size_bytes:
        level, tag, message = dice.choice(DECOYS if dice.random() < DECOY_SHARE else CHATTER)
        text += entry(level, tag, message.format(n=dice.randrange(100, 9000)), dice.randrange(100, 9000)).encode()
    return bytes(text)


def write_log(path: Path, size_mb: int, records: list[str]) -> None:
    """The records are spread evenly through the noise."""
    megabyte = noise(1_000_000)
    with path.open("wb") as log:
        for index, record in enumerate(records):
            log.write(entry("I", "DGCLOUD", record, 12345).encode())
            for _ in range(size_mb * (index + 1) // len(records) - size_mb * index // len(records)):
                log.write(megabyte)


def measure(command: list[str], repeats: int) -> tuple[float, float, bytes]:
    """The best time in seconds, the peak memory in MB, and the output."""
    best_secs, peak_mb = float("inf"), 0.0
    for _ in range(repeats):
        started = time.perf_counter()
        # A pipe, because grep stops at the first match when its output is thrown away.
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            output = process.stdout.read()
            _, status, usage = os.wait4(process.pid, 0)
        best_secs = min(best_secs, time.perf_counter() - started)
        if status:
            sys.exit(f"{' '.join(command)} failed")
        peak_mb = max(peak_mb, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6)
    return best_secs, peak_mb, output


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sizes_mb", nargs="*", type=int, default=[200])
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()
    root = Path(__file__).resolve().parents[1]
    records = subprocess.check_output([sys.executable, "-c", RECORDS], cwd=root, text=True).splitlines()

    met = True
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "logcat.txt")
        extract = [sys.executable, "-m", "dgcloud", "extract", str(log), "--json"]
        write_log(log, 0, records)
        start_up_secs, _, expected = measure(extract, arguments.repeats)
        assert len(json.loads(expected)["results"]) == CELLS
        print(f"start-up {start_up_secs:.2f} s")
        print(f"{'MB':>6} {'grep s':>8} {'extract s':>10} {'ratio':>6} {'MB/s':>6} {'memory MB':>10}")
        for size_mb in arguments.sizes_mb:
            write_log(log, size_mb, records)
            grep_secs, _, _ = measure(["grep", "-c", "DGCLOUD1", str(log)], arguments.repeats)
            total_secs, peak_mb, output = measure(extract, arguments.repeats)
            assert output == expected, "the noise changed the results"
            secs = total_secs - start_up_secs
            ratio, speed = secs / grep_secs, size_mb / secs
            print(f"{size_mb:6} {grep_secs:8.3f} {secs:10.3f} {ratio:6.1f} {speed:6.0f} {peak_mb:10.0f}")
            met = met and ratio <= MAX_RATIO and peak_mb < MAX_MEMORY_MB
    print(f"within {MAX_RATIO} times grep and {MAX_MEMORY_MB} MB: {'yes' if met else 'no'}")
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
