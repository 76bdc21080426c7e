"""Labels from a folder for each class."""

from collections.abc import Sequence
from pathlib import Path

from dgcloud.errors import UsageError
from dgcloud.suite.config.paths import shown
from dgcloud.suite.config.places import toml_value
from dgcloud.suite.data import tensor_files
from dgcloud.suite.data.classes import Classes

_MAX_SHOWN_FOLDERS = 12


def root_of(path: Path) -> Path:
    """Returns the folder that a data set's `file` names, or in which its pattern begins."""
    if path.is_dir():
        return path
    return next(parent for parent in path.parents if "*" not in str(parent))


def folder_of(file: Path, root: Path) -> str | None:
    first, *rest = file.relative_to(root).parts
    return first if rest else None


def folder_labels(path: Path, files: Sequence[Path], classes: Classes, where: str) -> list[int]:
    """Returns the class of each of the `files` that `path` stands for."""
    root = root_of(path)
    folders = []
    for file in files:
        folder = folder_of(file, root)
        if folder is None:
            raise UsageError(
                f"{where}: there are no `labels`, and {shown(file)} is not in a folder named for a class.",
                "Add `labels`, or put every sample in a folder that is named for its class.",
            )
        folders.append(folder)
    names = sorted(set(folders))
    if not classes.names:
        _check_are_numbers(names, root, where)
        numbers = {name: int(name) for name in names}
    else:
        numbers = {name: classes.number_of_name(name, f"{where}: {shown(root / name)}") for name in names}
    if not path.is_dir():
        _check_all_are_taken(root, files, classes, where)
    return [numbers[folder] for folder in folders]


def _check_are_numbers(names: Sequence[str], root: Path, where: str) -> None:
    """Refuses sorted names that do not show their classes. A model trained on them has "10" before "2"."""
    if all(name.isdecimal() for name in names) and names == sorted(names, key=int):
        return
    if len(names) <= _MAX_SHOWN_FOLDERS:
        example = f"dataset.classes = {toml_value(list(names))}"
    else:
        example = f'dataset.classes = "classes.txt"    # LC_ALL=C ls {shown(root)} > classes.txt'
    raise UsageError(
        f"{where}: {shown(root)} has a folder for each class, but nothing says which of the model's scores is "
        f"for '{names[-1]}'.",
        "List all the classes in the output's order. A model that torchvision or Keras trained on these folders has:\n"
        f'  {example}\nIf the folders are not classes, write file = "{Path(shown(root)).as_posix()}/*/*".',
    )


def _check_all_are_taken(root: Path, files: Sequence[Path], classes: Classes, where: str) -> None:
    taken = set(files)
    there = [file for file in tensor_files.samples_under(root) if classes.is_label(folder_of(file, root) or "")]
    if left_out := sorted(set(there) - taken):
        raise UsageError(
            f"{where}: the pattern takes {len(taken):,} of the {len(there):,} files in the classes' folders, "
            f"and leaves out {shown(left_out[0])}.",
            f'Write file = "{Path(shown(root)).as_posix()}", which takes them all.',
        )
