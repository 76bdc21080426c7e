"""Short texts in the cache that spare an upload some work. To lose one costs only that work."""

import hashlib
from contextlib import suppress
from pathlib import Path

from dgcloud import atomic
from dgcloud.cache import cache_folder
from dgcloud.clock import Clock


class Memo:
    def __init__(self, kind: str, key: str, max_age_secs: float, clock: Clock) -> None:
        self._path = cache_folder() / kind / hashlib.sha256(key.encode()).hexdigest()
        self._oldest_secs = clock.now_secs() - max_age_secs

    def read(self) -> str:
        """Returns the text, which is empty if there is none or it is too old."""
        try:
            return "" if self._has_expired(self._path) else self._path.read_text(encoding="utf-8")
        except (OSError, ValueError):
            return ""

    def write(self, text: str) -> None:
        """Stores the text, and removes the expired ones of its kind."""
        with suppress(OSError):
            for other in filter(self._has_expired, self._path.parent.glob("*")):
                other.unlink()
        with suppress(OSError):
            atomic.write(self._path, text, durable=False)

    def _has_expired(self, path: Path) -> bool:
        return path.stat().st_mtime < self._oldest_secs
