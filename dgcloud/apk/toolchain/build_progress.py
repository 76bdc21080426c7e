"""How far a Gradle build has come, from the tasks that it has printed."""

import re
from collections.abc import Collection

from dgcloud.progress import outlook_text

_TASK = re.compile(r"^> Task (:\S+)", re.MULTILINE)
_TASKS = {"app": 62, "bench": 92, "loop": 84}
_TASKS_OF_A_FURTHER_MODULE = 28
"""Both as `gradle --dry-run` counts them. Modules share most of their tasks."""
_MOST_SHARE = 0.95
_TYPICAL_BUILD_SECS = 120.0
"""Assumed. A first build mostly waits for downloads."""


def build_outlook(output: str, modules: Collection[str], elapsed_secs: float) -> str:
    """Names the latest task, with the share done and the time left."""
    tasks = list(dict.fromkeys(_TASK.findall(output)))
    expected = max(_TASKS[module] for module in modules) + (len(modules) - 1) * _TASKS_OF_A_FURTHER_MODULE
    share = min(len(tasks) / expected, _MOST_SHARE)
    # A typical build counts for less as this one shows its own pace.
    left_secs = (1 - share) * (elapsed_secs + (1 - share) * _TYPICAL_BUILD_SECS)
    return f"{tasks[-1] if tasks else 'starting'}, {outlook_text(share, left_secs)}"
