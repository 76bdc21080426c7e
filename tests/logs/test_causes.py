import pytest

from dgcloud.logs.device_log import CRASH_KINDS, read_device_log
from tests.support.logs import samples
from tests.support.logs.logcats import BENCHMARK_PID, NOISE, WITH_PIDS, Message, logcat
from tests.support.logs.recordings import cell, flat, framed

FRAMES = "\tat com.acme.Engine.load(Engine.java:12)\n\tat com.acme.Engine.run(Engine.java:30)"
MISSING_LIBRARY = 'java.lang.UnsatisfiedLinkError: dlopen failed: library "libengine.so" not found'


def java_crash(package, pid, exception="java.lang.IllegalStateException: no session"):
    text = f"FATAL EXCEPTION: main\nProcess: {package}, PID: {pid}\n{exception}\n{FRAMES}"
    return [Message(text, "AndroidRuntime", pid, "E")]


def wrapped_link_error(package, pid):
    return java_crash(package, pid, f"java.lang.ExceptionInInitializerError\n{FRAMES}\nCaused by: {MISSING_LIBRARY}")


def native_crash(package, pid):
    tombstone = (
        f"pid: {pid}, tid: {pid + 1}, name: worker  >>> {package} <<<\n"
        "signal 6 (SIGABRT), code -1 (SI_QUEUE), fault addr --------\nAbort message: 'bad shape'\nbacktrace:\n"
        "      #00 pc 000000000005b1f0  /apex/com.android.runtime/lib64/bionic/libc.so (abort+164)\n"
        "      #01 pc 00000000009d42a0  /data/app/x/base.apk!libengine.so (offset 0x1000)"
    )
    signal = f"Fatal signal 6 (SIGABRT), code -1 (SI_QUEUE) in tid {pid + 1} (worker), pid {pid} ({package[-15:]})"
    return [Message(signal, "libc", pid, "F"), Message(tombstone, "DEBUG", 9000, "F")]


def low_memory_kill(package, pid):
    return [Message(f"Kill '{package}' ({pid}), uid 10291, oom_score_adj 0 to free 9kB rss", "lowmemorykiller", 431)]


def manager_kill(package, pid, reason="MemoryLimiter:AnonSwap"):
    return [Message(f"Killing {pid}:{package}/u0a291 (adj 0): {reason}", "ActivityManager", 1500)]


DEATHS = [
    (manager_kill, "low_memory_kill", "for using too much memory: MemoryLimiter:AnonSwap"),
    (java_crash, "java_exception", "IllegalStateException: no session"),
    (wrapped_link_error, "missing_library", "libengine.so"),
    (native_crash, "native_crash", "signal 6 (SIGABRT) in libengine.so (Abort message: 'bad shape')"),
    (low_memory_kill, "low_memory_kill", "because memory was low"),
]
each_death = pytest.mark.parametrize(("death", "kind", "said"), DEATHS, ids=[each[1] for each in DEATHS])


def kinds(results):
    return [problem.kind for problem in results.problems]


@each_death
def test_a_death_in_a_case_fails_that_case_and_keeps_the_others(extracted, death, kind, said):
    records = [Message(line, "DGCLOUD") for line in flat(framed(cell(0), cell(1), cell(2))[:4])]
    for style in WITH_PIDS:
        results = extracted(logcat(style, records + NOISE + death("dev.dgcloud.host", BENCHMARK_PID)))
        assert [result.status for result in results.results] == ["ok", "failed", "missing"], style
        assert said in results.results[1].error, style
        assert kinds(results) == [kind, "cut_off"], style


@each_death
def test_submit_knows_its_process_by_name_before_any_record(tmp_path, death, kind, said):
    (tmp_path / "logcat").write_text(logcat("test-lab", death("com.acme.benchmark", 7) + death("dev.dgcloud.loop", 80)))
    (problem,) = read_device_log([tmp_path / "logcat"]).problems
    assert problem.kind == kind in CRASH_KINDS
    assert said in problem.message and "dev.dgcloud.loop" in problem.message


@each_death
def test_an_unknown_apps_death_explains_a_log_with_no_results(extracted, death, kind, said):
    assert kinds(extracted(logcat("threadtime", NOISE + death("com.acme.camera", 77)))) == [kind, "no_results"]


@each_death
def test_other_processes_deaths_are_decoys(extracted, death, kind, said):
    assert extracted(logcat("threadtime", [Message(samples.TFLITE), *death("com.acme.camera", 77)])).complete
    assert kinds(extracted(logcat("threadtime", death("com.google.android.gms", 77)))) == ["no_results"]
    passed = [Message(f"{event}: run(com.acme.Sort)", "TestRunner") for event in ("started", "finished")]
    assert kinds(extracted(logcat("threadtime", passed + death("com.acme.camera", 77)))) == ["no_results"]


def test_results_beside_a_crash_are_still_given(extracted):
    results = extracted(logcat("brief", [Message(samples.TFLITE), *native_crash("com.acme.app", BENCHMARK_PID)]))
    assert (results.results[0].status, results.complete, kinds(results)) == ("ok", False, ["native_crash"])


def test_a_caught_link_error_matters_only_without_results(extracted):
    caught = Message(f"{MISSING_LIBRARY}\n{FRAMES}", "System.err", level="W")
    assert extracted(logcat("brief", [caught, Message(samples.TFLITE)])).complete
    assert kinds(extracted(f"{MISSING_LIBRARY}\n{FRAMES}")) == ["missing_library", "no_results"]


def test_killing_the_idle_benchmark_afterwards_is_routine(extracted):
    kill = Message(
        f"Kill 'com.acme.app' ({BENCHMARK_PID}), uid 1, oom_score_adj 900 to free 9kB", "lowmemorykiller", 431
    )
    assert extracted(logcat("brief", [Message(samples.TFLITE), kill])).complete


def test_a_failure_told_by_four_sources_is_reported_once(extracted):
    reason = "java.lang.RuntimeException: Could not launch intent within 45 seconds."
    test = {"class": "com.acme.Sort", "test": "quick"}
    results = extracted(
        samples.status(1, test)
        + samples.status(-2, test | {"stack": f"{reason}\n{FRAMES}"})
        + "INSTRUMENTATION_CODE: -1",
        logcat(
            "long", [Message(text, "TestRunner") for text in ("failed: quick(com.acme.Sort)", f"{reason}\n{FRAMES}")]
        ),
        f"com.acme.Sort > quick[Pixel 8 - 14] \x1b[31mFAILED \x1b[0m\n\t{reason}\n{FRAMES}",
        f'<testcase name="quick" classname="com.acme.Sort"><failure>{reason}</failure></testcase>',
    )
    assert kinds(results) == ["timeout", "no_results"]
    assert results.problems[0].message == f"com.acme.Sort#quick failed: {reason}"


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("INSTRUMENTATION_RESULT: shortMsg=Process crashed.\nINSTRUMENTATION_CODE: 0", "process_crashed"),
        ("INSTRUMENTATION_RESULT: shortMsg=keyDispatchingTimedOut\nINSTRUMENTATION_CODE: 0", "timeout"),
        ("INSTRUMENTATION_ABORTED: System has crashed.", "process_crashed"),
        ("adb: failed to install a.apk: Failure [INSTALL_FAILED_NO_MATCHING_ABIS]", "not_started"),
        ("ERROR: Node number 64 (TfLiteGpuDelegateV2) failed to prepare.", "delegate_failure"),
        ("com.android.ddmlib.ShellCommandUnresponsiveException", "timeout"),
        ('CANNOT LINK EXECUTABLE "./benchmark_model": library "libLiteRt.so" not found', "missing_library"),
        ("INFO: STARTING!\nINFO: Graph: [a.tflite]\nSegmentation fault", "native_crash"),
        ("INFO: STARTING!\nINFO: Graph: [a.tflite]\nERROR: Could not open 'a.tflite'.", "benchmark_failed"),
    ],
)
def test_causes_outside_logcat(extracted, text, kind):
    assert kinds(extracted(text))[0] == kind


def test_a_run_that_stops_is_noticed_even_when_a_whole_one_follows(extracted):
    cut = samples.MICRO_BUNDLE.partition("INSTRUMENTATION_STATUS_CODE: 2")[0] + "INSTRUMENTATION_STATUS_CODE: 2\n"
    results = extracted(cut + samples.MICRO_BUNDLE)
    assert (len(results.results), kinds(results)) == (2, ["cut_off"])


def test_a_test_that_started_and_said_nothing_is_a_cut_off_run(extracted):
    first, second = (Message(f"started: {name}(com.acme.Sort)", "TestRunner") for name in ("quick", "merge"))
    measured = [first, Message(samples.MICRO_LOGCAT, "Benchmark")]
    assert extracted(logcat("brief", measured)).complete
    assert kinds(extracted(logcat("brief", [*measured, second]))) == ["cut_off"]


@pytest.mark.parametrize(("reason", "quoted"), [("excessive cpu 90", True), ("stop x due to finished inst", False)])
def test_the_reason_for_killing_our_process_is_quoted_unless_it_is_routine(tmp_path, reason, quoted):
    begun = [Message(line, "DGCLOUD") for line in flat(framed(cell())[:2])]
    died = Message(f"Process dev.dgcloud.host (pid {BENCHMARK_PID}) has died: fg TOP", "ActivityManager", 1500)
    (tmp_path / "log").write_text(
        logcat("threadtime", [*begun, *manager_kill("dev.dgcloud.host", BENCHMARK_PID, reason), died])
    )
    assert (reason in " ".join(each.message for each in read_device_log([tmp_path / "log"]).problems)) == quoted
