"""What Android logs, and `am instrument` prints, when the benchmark's process dies."""

from tests.support.phone.output import APP_PID, SYSTEM_PID, Entry, result

PROCESS_CRASHED = result(0, shortMsg="Process crashed.")
_CRASH_DUMP_PID, _ZYGOTE_PID, _LMKD_PID = 12101, 804, 431
_SIGNALS = {
    4: ("SIGILL", "code 1 (ILL_ILLOPC), fault addr 0x7b3c41e2a0"),
    6: ("SIGABRT", "code -1 (SI_QUEUE)"),
    7: ("SIGBUS", "code 2 (BUS_ADRERR), fault addr 0x7b2f001000"),
    8: ("SIGFPE", "code 1 (FPE_INTDIV), fault addr 0x7b3c41e2a0"),
    11: ("SIGSEGV", "code 1 (SEGV_MAPERR), fault addr 0x0"),
}
SIGKILL, SIGSEGV = 9, 11


def death(package, signal, library="libonnxruntime.so"):
    """A tombstone for a fault. SIGKILL leaves none: it is how the low-memory killer ends a process."""
    cause = _low_memory_kill(package) if signal == SIGKILL else _tombstone(package, signal, library)
    return cause + obituary(package, signal)


def obituary(package, signal):
    return [
        Entry("I", "Zygote", f"Process {APP_PID} exited due to signal {signal}", _ZYGOTE_PID),
        Entry("I", "ActivityManager", f"Process {package} (pid {APP_PID}) has died: fg  TOP", SYSTEM_PID),
    ]


def _low_memory_kill(package):
    message = (
        f"Kill '{package}' ({APP_PID}), uid 10291, oom_score_adj 0 to free 3145728kB rss, 0kB swap; "
        "reason: min watermark is breached and swap is low (0kB < 314572kB)"
    )
    return [Entry("I", "lowmemorykiller", message, _LMKD_PID)]


def _tombstone(package, signal, library):
    name, detail = _SIGNALS[signal]
    thread, path = APP_PID + 21, f"/data/app/~~Zm9v==/{package}-YmFy==/lib/arm64/{library}"
    fatal = (
        f"Fatal signal {signal} ({name}), {detail} in tid {thread} (roidJUnitRunner), pid {APP_PID} ({package[-15:]})"
    )
    dump = [
        "*** *** *** *** *** *** *** *** *** *** *** *** *** *** *** ***",
        "Build fingerprint: 'google/shiba/shiba:14/AP2A.240805.005/12025142:user/release-keys'",
        "Revision: 'MP1.0'",
        "ABI: 'arm64'",
        f"Cmdline: {package}",
        f"pid: {APP_PID}, tid: {thread}, name: roidJUnitRunner  >>> {package} <<<",
        "uid: 10291",
        f"signal {signal} ({name}), {detail}",
        *(["Cause: null pointer dereference"] if signal == SIGSEGV else []),
        "    x0  0000000000000000  x1  b400007c1e4a7f10  x2  0000000000000040  x3  0000000000000001",
        "backtrace:",
        f"      #00 pc 00000000009d42a0  {path} (BuildId: 5c1f0e7d)",
        f"      #01 pc 00000000009a1c58  {path} (BuildId: 5c1f0e7d)",
        "      #02 pc 0000000000351e30  /apex/com.android.art/lib64/libart.so (art_quick_generic_jni_trampoline+144)",
    ]
    return [Entry("F", "libc", fatal), *(Entry("F", "DEBUG", line, _CRASH_DUMP_PID) for line in dump)]
