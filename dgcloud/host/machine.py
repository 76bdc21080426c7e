"""What this computer is."""

import os
import platform
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from dgcloud.schema.records import DeviceFacts, Surroundings


def device_facts() -> DeviceFacts:
    """The processor stands as the model too, so that two computers' results are not taken for one's."""
    system, processor = f"{platform.system()} {platform.release()}", _processor()
    return DeviceFacts(
        model=processor,
        soc=processor,
        os_version=system,
        os_build=f"{system} {platform.machine()}",
        abi=platform.machine(),
        cpu_count=os.cpu_count(),
    )


def ram_bytes() -> int:
    import psutil

    return psutil.virtual_memory().total


def surroundings() -> Surroundings:
    """A laptop on its battery is often slower."""
    import psutil

    with suppress(AttributeError, OSError):
        if battery := psutil.sensors_battery():
            return Surroundings(battery_percent=round(battery.percent), charging=battery.power_plugged)
    return Surroundings()


def cpu_frequencies_mhz() -> list[int] | None:
    """Only Linux tells each core's."""
    with suppress(OSError, ValueError):
        files = (
            Path(f"/sys/devices/system/cpu/cpu{core}/cpufreq/scaling_cur_freq") for core in range(os.cpu_count() or 0)
        )
        return [int(file.read_bytes()) // 1000 for file in files] or None
    return None


def _processor() -> str:
    name = ""
    with suppress(OSError, subprocess.SubprocessError):
        if sys.platform == "darwin":
            name = subprocess.check_output(["/usr/sbin/sysctl", "-n", "machdep.cpu.brand_string"], text=True, timeout=5)
        elif sys.platform == "win32":
            name = platform.processor()
        elif stated := re.search(r"^model name\s*:(.*)", Path("/proc/cpuinfo").read_text(errors="replace"), re.M):
            name = stated[1]
    return " ".join(name.split()) or platform.machine()
