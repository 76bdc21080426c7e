"""A message as each of logcat's formats, Test Lab and Android Studio print it."""

import json
from typing import NamedTuple

STAMP = "12-01 10:00:00.123"
BENCHMARK_PID = 4321


class Message(NamedTuple):
    text: str
    tag: str = "tflite"
    pid: int = BENCHMARK_PID
    level: str = "I"


def _each_line(template):
    return lambda message: "".join(
        template.format(line=line, **message._asdict()) + "\n" for line in message.text.split("\n")
    )


def _studio(message):
    header = (
        f"2026-{STAMP} {message.pid:>5}-{message.pid + 9:<5} {message.tag:<23} {'com.acme.app':<35}  {message.level}  "
    )
    return header + message.text.replace("\n", "\n" + " " * len(header)) + "\n"


WITH_PIDS = {
    "brief": _each_line("{level}/{tag:<8}({pid:>5}): {line}"),
    "time": _each_line(STAMP + " {level}/{tag:<8}({pid:>5}): {line}"),
    "threadtime": _each_line(STAMP + " {pid:>5} 12345 {level} {tag:<8}: {line}"),
    "year-usec-zone": _each_line(f"2026-{STAMP}456 +0000" + " {pid:>5} 12345 {level} {tag:<8}: {line}"),
    "epoch": _each_line("         1796119200.123 {pid:>5} 12345 {level} {tag:<8}: {line}"),
    "monotonic": _each_line("   812.123456789 {level}/{tag:<8}({pid:>5}): {line}"),
    "uid": _each_line(STAMP + " 10291 {pid:>5} 12345 {level} {tag:<8}: {line}"),
    "uid-brief": _each_line("{level}/{tag:<8}( root:{pid:>5}): {line}"),
    "color": _each_line("\x1b[38;5;40m" + STAMP + " {pid:>5} 12345 {level} {tag:<8}: {line}\x1b[0m"),
    "process": _each_line("{level}({pid:>5}) {line}  ({tag})"),
    "thread": _each_line("{level}({pid:>5}:12345) {line}"),
    "long": lambda message: f"[ {STAMP} {message.pid:>5}:12345 {message.level}/{message.tag:<8} ]\n{message.text}\n\n",
    "test-lab": _each_line(STAMP + ": {level}/{tag}({pid}): {line}"),
    "old-studio": _each_line("2021-" + STAMP + " {pid}-12345/com.acme.app {level}/{tag}: {line}"),
    "studio": _studio,
    "github": _each_line("2026-12-01T10:00:01.1234567Z " + STAMP + " {pid:>5} 12345 {level} {tag:<8}: {line}"),
}
FORMATS = WITH_PIDS | {"tag": _each_line("{level}/{tag:<8}: {line}"), "raw": _each_line("{line}")}

NOISE = [
    Message("app_time_stats: avg=610.64ms min=2.29ms max=5404.50ms count=9", "EGL_emulation", 747, "D"),
    Message('dlopen failed: library "libmagtsync.so" not found', "vendor.hal", 812, "W"),
    Message("Kill 'com.acme.weather' (7001), uid 10111, oom_score_adj 905 to free 81234kB rss", "lowmemorykiller", 431),
    Message("Process com.acme.weather (pid 7001) has died: cch CEM", "ActivityManager", 1500),
    Message("Frame took 1500 ns to draw, median 1400", "Choreographer", 2200),
    Message("Loaded model /product/etc/hotword.tflite", "tflite", 2300),
]


def logcat(style, messages):
    if style == "studio-export":
        levels = {"V": "VERBOSE", "D": "DEBUG", "I": "INFO", "W": "WARN", "E": "ERROR", "F": "ASSERT"}
        entries = [
            {"header": {"logLevel": levels[each.level], "pid": each.pid, "tag": each.tag}, "message": each.text}
            for each in messages
        ]
        return json.dumps({"metadata": {}, "logcatMessages": entries}, indent=2)
    return "--------- beginning of main\n" + "".join(map(FORMATS[style], messages))


def with_noise(text, tag="tflite"):
    """Each line as a message of the benchmark, with another process's after it."""
    lines = [line for line in text.split("\n") if line]
    return [each for index, line in enumerate(lines) for each in (Message(line, tag), NOISE[index % len(NOISE)])]
