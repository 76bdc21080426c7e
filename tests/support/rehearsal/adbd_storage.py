"""A stand-in phone's files, and the shell's commands on them."""

import hashlib

from tests.support.rehearsal.adbd_wire import STDERR


class Storage:
    """Tests may set `room_bytes`, and `old` (folders that have not been touched for days)."""

    def __init__(self, files):
        self._files, self._open_to_apps = files, set()
        self.room_bytes, self.old, self.received = None, set(), []

    def receive(self, path, content):
        self._files.pop(path, None)
        self._open_to_apps.discard(path)
        if self.room_bytes is not None and sum(map(len, self._files.values())) + len(content) > self.room_bytes:
            return "write failed: No space left on device"
        self._files[path] = content
        self.received.append(path)
        return None

    def readable(self, rehearsal):
        """What an app can read of the shell's files: each one's path on the phone, and on this computer."""
        paths = [path for path in self._under("/data/local/tmp") if path in self._open_to_apps]
        return {path: rehearsal.on_disk(self._files[path]) for path in paths}

    def run(self, words, stream):
        match words:
            case ["rm", "-f", path]:
                self._files.pop(path, None)
            case ["rm", "-rf", *folders]:
                for path in [path for folder in folders for path in self._under(folder)]:
                    del self._files[path]
            case ["mv", source, target] if self._under(source):
                assert not self._under(target), "mv would put the one folder inside the other"
                for path in self._under(source):
                    self._files[target + path.removeprefix(source)] = self._files.pop(path)
            case ["mkdir", "-p", *_]:
                pass
            case ["touch", *folders]:
                self.old -= set(folders)
            case ["chmod", "-R", "a+rX", folder]:
                self._open_to_apps.update(self._under(folder))
            case ["find", folder, "-mindepth", "1", "-maxdepth", "1", *age] if age in ([], ["-mtime", "+0"]):
                names = {path.removeprefix(f"{folder}/").partition("/")[0] for path in self._under(folder)}
                children = {f"{folder}/{name}" for name in names}
                stream.print("".join(f"{child}\n" for child in (children & self.old if age else children)))
            case ["sha256sum", path] if path in self._files:
                stream.print(f"{hashlib.sha256(self._files[path]).hexdigest()}  {path}\n")
            case ["sha256sum", path] | ["mv", path, _]:
                stream.print(f"{words[0]}: {path}: No such file or directory\n", STDERR)
                return 1
            case _:
                raise AssertionError(f"an unknown command: {words}")
        return 0

    def _under(self, folder):
        return [path for path in self._files if path.startswith(f"{folder}/")]
