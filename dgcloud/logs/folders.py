"""What a folder or archive of results lacks: a phone that left none, or a benchmarkData.json that is not whole.

Farms lay out their files in many ways, so a folder is taken for a phone's by its name or by its likeness to a
sibling that has results.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import NamedTuple

from dgcloud.schema.results import Problem

# Test Lab keeps each device's files in a folder such as `shiba-34-en-portrait`.
_TEST_LAB_FOLDER = re.compile(r"(?:^|/)([\w.]+)-(\d\d)-[A-Za-z_]+-(?:portrait|landscape)[^/]*/")
_LOGCAT_NAME = re.compile(r".*logcat(?:[^.]*|.*\.(?:txt|log))|.*-(?:portrait|landscape)\.(?:txt|log)")
_ARCHIVE_SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz")
_SHARD = re.compile(r"shard|matrix_\d")
_SET_UP = re.compile(r"(?i)(?:setup|teardown)[ _-](?:suite|test)")  # AWS Device Farm logs these on their own.
_RUNNER_OUTPUT = re.compile(r"instrument(?:ation)?.*\.(?:results|txt|log)")
_FARM_FILE = re.compile(r"video.*\.mp4|(?:test_result|junit).*\.xml")
# One test's part of a logcat, by its number or its class; or a piece that `logcat -r` rotated out.
_PART_OF_A_LOGCAT = re.compile(r"\d+_logcat.*|logcat-(?:\w+\.)+\w+-.*|logcat[-_]\d+(?:\.\w+)?|.*\.\d+")


@dataclass
class FolderEntry:
    """A file or a folder inside an argument. An archive is a folder."""

    name: str
    is_folder: bool = False
    has_results: bool = False
    has_problems: bool = False
    is_blank: bool = False
    is_whole_json: bool = False
    has_logcat_lines: bool = False
    has_passed_tests: bool = False

    @property
    def path(self) -> PurePosixPath:
        return PurePosixPath(self.name)

    @property
    def file_name(self) -> str:
        return self.path.name.lower().removesuffix(".gz")

    @property
    def is_named_logcat(self) -> bool:
        return _LOGCAT_NAME.fullmatch(self.file_name) is not None


def device_of(source: str | None) -> str | None:
    """The device that a Test Lab folder in the path names."""
    folder = _TEST_LAB_FOLDER.search(source or "")
    return f"{folder[1]}:{folder[2]}" if folder else None


def is_benchmark_data(name: str) -> bool:
    return FolderEntry(name).file_name.endswith("benchmarkdata.json")


def damaged_files(entries: Sequence[FolderEntry]) -> list[Problem]:
    problems = []
    for entry in entries:
        is_accounted_for = entry.has_results or entry.has_problems or entry.is_whole_json
        if is_benchmark_data(entry.name) and not entry.is_folder and not is_accounted_for:
            state = "empty" if entry.is_blank else "cut off or damaged"
            message = f"{entry.name} is {state}."
            problems.append(Problem(kind="cut_off", message=message, source=entry.name))
    return problems


def phones_without_results(entries: Sequence[FolderEntry]) -> list[Problem]:
    """Reports each phone that has no results.

    Each problem's source is the phone's folder, or its logcat where several phones share a folder.
    """
    if not any(entry.has_results for entry in entries):
        return []
    tree = _Tree(entries)
    problems = []
    for folder in tree.lost_folders():
        message = f"{folder.name} has no results, though other phones do{_state_of_logcat(tree.files[folder])}."
        problems.append(Problem(kind="no_results", message=message, source=str(folder), device=device_of(f"{folder}/")))
    for logcat in _lost_logcats(entries):
        state = "is empty" if logcat.is_blank else "has no results"
        message = f"This logcat {state}, though other phones have results."
        problems.append(Problem(kind="no_results", message=message, source=logcat.name))
    return problems


def _state_of_logcat(files: Sequence[FolderEntry]) -> str:
    logcats = [file for file in files if _is_logcat(file)]
    if not logcats:
        return ": it has no logcat"
    return ": its logcat is empty" if all(logcat.is_blank for logcat in logcats) else ""


def _is_logcat(file: FolderEntry) -> bool:
    return file.is_named_logcat or file.has_logcat_lines


def _is_archive(path: PurePosixPath) -> bool:
    return path.name.lower().endswith(_ARCHIVE_SUFFIXES)


class _Trait(NamedTuple):
    place: str
    """A subfolder, or empty for the folder itself."""
    what: str
    """A file's name, or a kind of thing."""


class _Tree:
    def __init__(self, entries: Sequence[FolderEntry]) -> None:
        self.files: dict[PurePosixPath, list[FolderEntry]] = {}
        """By folder, all the files at any depth under it."""
        self._with_results: set[PurePosixPath] = set()
        for entry in entries:
            folders = entry.path.parents
            for folder in folders:
                self.files.setdefault(folder, [])
            if entry.is_folder or (entry.is_blank and _is_archive(entry.path)):
                self.files.setdefault(entry.path, [])
                continue
            for folder in folders:
                self.files[folder].append(entry)
            if entry.has_results:
                self._with_results.update(folders)
        self._measured_devices = {device_of(entry.name) for entry in entries if entry.has_results}
        self._traits_by_parent: dict[PurePosixPath, set[_Trait]] = defaultdict(set)
        """By folder, the traits of its subfolders that have results."""
        for folder in self._with_results:
            if folder != folder.parent:
                self._traits_by_parent[folder.parent] |= self._traits(folder)

    def lost_folders(self) -> list[PurePosixPath]:
        """Lists the folders without results, except those that lie inside another."""
        lost: set[PurePosixPath] = set()
        for folder in sorted(self.files.keys() - self._with_results):
            if lost.isdisjoint(folder.parents) and self._should_have_results(folder):
                lost.add(folder)
        return sorted(lost)

    def _should_have_results(self, folder: PurePosixPath) -> bool:
        device = _own_device(folder)
        if device and device not in self._measured_devices:
            return True
        is_inside_a_phone = device is None and device_of(f"{folder}/") is not None
        if is_inside_a_phone or _SET_UP.fullmatch(folder.name) or self._is_shard_of_other_tests(folder):
            return False
        return not self._traits_by_parent[folder.parent].isdisjoint(self._traits(folder))

    def _is_shard_of_other_tests(self, folder: PurePosixPath) -> bool:
        files = self.files[folder]
        has_logcat = any(_is_logcat(file) and not file.is_blank for file in files)
        has_passed_tests = any(file.has_passed_tests for file in files)
        return _SHARD.search(folder.name) is not None and has_logcat and has_passed_tests

    def _traits(self, folder: PurePosixPath) -> set[_Trait]:
        """What another phone's folder would have too."""
        traits = set()
        if _own_device(folder):
            traits.add(_Trait("", "named by Test Lab"))
        if _is_archive(folder) and (folder in self._with_results or not self.files[folder]):
            traits.add(_Trait("", "an archive"))
        own_name = folder.name.partition(".")[0]  # An archive often wraps its files in a folder of its own name.
        for file in self.files[folder]:
            subfolders = file.path.parent.parts[len(folder.parts) :]
            place = "/".join(name for name in subfolders if name != own_name)
            if _is_logcat(file) or _RUNNER_OUTPUT.fullmatch(file.file_name):
                traits.add(_Trait(place, "a device's log"))
            # In a folder without results, any file may be the one that should have held them.
            if file.has_results or _FARM_FILE.fullmatch(file.file_name) or folder not in self._with_results:
                traits.add(_Trait(place, file.file_name))
        return traits


def _own_device(folder: PurePosixPath) -> str | None:
    return device_of(f"{folder.name}/")


def _lost_logcats(entries: Sequence[FolderEntry]) -> Iterator[FolderEntry]:
    """Finds logcats without results, in a folder that has one for each phone."""
    by_folder: dict[PurePosixPath, list[FolderEntry]] = defaultdict(list)
    for entry in entries:
        if not entry.is_folder:
            by_folder[entry.path.parent].append(entry)
    for files in by_folder.values():
        measured = [file for file in files if file.has_results]
        result_files = [file.file_name for file in measured if not _is_logcat(file)]
        has_measured_phone = any(_is_logcat(file) for file in measured)
        lost = []
        for file in files:
            if file.has_results or not file.is_named_logcat or _PART_OF_A_LOGCAT.fullmatch(file.file_name):
                continue
            phone = _phone_in(file.file_name)
            if not phone:
                continue
            if any(phone in name for name in result_files):
                has_measured_phone = True
            else:
                lost.append(file)
        if has_measured_phone:
            yield from lost


def _phone_in(file_name: str) -> str:
    """`logcat-pixel8.txt` gives `pixel8`."""
    return re.sub(r"logcat|\.(?:txt|log)$", "", file_name).strip("-_. ")
