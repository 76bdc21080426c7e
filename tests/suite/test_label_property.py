"""A perfect model scores 100% on every sample, or its data set is refused. There is no third outcome."""

import csv
import io
import random
from dataclasses import dataclass
from pathlib import PurePosixPath

import pytest
import tomli_w
from PIL import Image

from dgcloud.errors import UsageError
from dgcloud.suite.config.tables import ModelTable
from dgcloud.suite.data.labels import Labels
from tests.support import models
from tests.support.suite.samples import QUICK, accuracy

COLOURS = [(255, 0, 0), (0, 255, 0), (0, 0, 255)]
CLASS_NAMES = [["red", "green", "blue"], ["Tabby cat", "tench, Tinca", "café"], ["2", "3", "1"], ["007", "010", "002"]]
STEMS = ["IMG_{:02}", "img{}", "{}", "{:06}", "my photo ({})", "2024.05.{:02}", "Été {:02}"]


@dataclass
class Drawn:
    photos: dict
    """Each one's class, by its path in the folder."""
    texts: dict
    table: dict
    is_sound: bool
    """Nothing is missing, extra or in doubt, so it may not be refused."""


class Drawer:
    def __init__(self, seed):
        self.dice = random.Random(seed)
        self.is_sound = True
        self.names = self.dice.choice(CLASS_NAMES)

    def maybe(self, chance):
        return self.dice.random() < chance

    def flawed(self, chance):
        happens = self.maybe(chance)
        self.is_sound &= not happens
        return happens

    def draw(self):
        by_folders = self.maybe(0.15)
        photos = self.photos(by_folders)
        dataset, texts = {"inputs": {"x": {"file": "val"}}}, {}
        has_pattern = self.flawed(0.15)
        if has_pattern:
            dataset["inputs"]["x"]["file"] = "val/*/*.jpg" if by_folders else self.dice.choice(["val/*", "val/*.jpg"])
        has_names = by_folders or self.maybe(0.4)
        if not by_folders:
            texts["labels.csv"], dataset["labels"] = self.labels(photos, has_names, has_pattern), "labels.csv"
        if has_names:
            texts["classes.txt"], dataset["classes"] = self.classes(), "classes.txt"
        return Drawn(photos, texts, {"file": "m.onnx", "dataset": dataset}, self.is_sound)

    def photos(self, by_folders):
        stem, first = self.dice.choice(STEMS), self.dice.choice([0, 1, 5])
        suffixes = self.dice.choice([[".jpg"], [".JPG"], [".jpg", ".JPG", ".jpeg", ".png"]])
        folders = self.dice.choice([[""], [""], ["", "more"], ["day 1", "day 2"]])
        classes = [0, 1, 2, *self.dice.choices(range(3), k=self.dice.choice([1, 5, 9, 10]))]
        self.dice.shuffle(classes)
        restarts = len(folders) > 1 and self.flawed(0.2)
        photos = {}
        for number, label in enumerate(classes, first):
            folder = self.names[label] if by_folders else self.dice.choice(folders)
            if restarts:
                number = first + sum(path.parent == PurePosixPath(folder) for path in photos)
            photos[PurePosixPath(folder, stem.format(number) + self.dice.choice(suffixes))] = label
        return photos

    def classes(self):
        names = list(self.names)
        if self.maybe(0.2):
            names = [f"{number} {name}" for number, name in enumerate(names)]
        if self.maybe(0.2):
            names.insert(0, "class")
        if self.flawed(0.1):
            names.insert(0, self.dice.choice(["0", "Animals", names[-1]]))
        elif self.flawed(0.05):
            del names[0]
        return "\n".join(names)

    def labels(self, photos, has_names, has_pattern):
        has_files = not self.flawed(0.2)
        # With no names, nothing could show two faults that leave the counts equal.
        paths = self.listed(photos, max_faults=2 if has_files else int(not has_pattern))
        form = self.dice.choice(["{}", "{}", "{}.0"])
        # A row for a photo that is gone has a class too.
        classes = [photos.get(path, self.dice.randrange(3)) for path in paths]
        labels = [self.names[each] if has_names else form.format(each) for each in classes]
        columns = [(self.dice.choice(["label", "Class", "target", "colour"]), labels)]
        if has_files:
            self.dice.shuffle(rows := list(zip(paths, labels, strict=True)))
            if self.maybe(0.5):
                paths, labels[:] = zip(*rows, strict=True)
            heading = self.dice.choice(["file", "id", "Image Name", "picture"])
            columns.insert(int(self.flawed(0.15)), (heading, self.written(paths)))
        if self.flawed(0.1):
            columns.append(("fold", self.dice.choices("012", k=len(paths))))
        return self.saved(columns, has_files)

    def listed(self, photos, max_faults):
        """As a file manager, a script or a spreadsheet lists them, perhaps with one lost or left over."""
        paths = list(photos)
        order = self.dice.choice([None, str, lambda path: str(path).lower(), lambda path: path.name])
        if order and len({path.name for path in paths}) == len(paths):
            paths.sort(key=order)
        elif len({path.name for path in paths}) < len(paths):
            paths.sort(key=str)
        if max_faults and self.flawed(0.15):
            paths.pop(self.dice.randrange(len(paths)))
            max_faults -= 1
        if max_faults and self.flawed(0.15):
            paths.insert(self.dice.randrange(len(paths)), paths[0].with_stem(self.dice.choice(["99", "gone"])))
        return paths

    def written(self, paths):
        write = self.dice.choice([str, lambda path: path.name, lambda path: path.stem, "C:/data/val/{}".format])
        names = list(map(write, paths))
        if all(name.isdigit() for name in names):
            self.is_sound = False
            return [self.dice.choice(["{}", "{}.0"]).format(int(name)) for name in names]
        change = self.dice.choice([str, str.lower, str.upper, lambda name: name.replace("/", "\\")])
        return list(map(change, names))

    def saved(self, columns, has_files):
        count = len(columns[0][1])
        has_headings = self.maybe(0.7)
        if self.maybe(0.3):
            index = list(range(first := self.dice.choice([0, 0, 1]), first + count))
            if has_files and self.maybe(0.3):
                self.dice.shuffle(index)
            columns.insert(0, (self.dice.choice(["", "Unnamed: 0", "index"]), index))
            self.is_sound &= has_headings
        rows = list(zip(*(cells for _, cells in columns), strict=False))
        if has_headings:
            rows.insert(0, [heading for heading, _ in columns])
            if self.maybe(0.1):
                rows[:0] = [["Validation set"], []]
        text = io.StringIO()
        quoting = self.dice.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
        csv.writer(text, delimiter=self.dice.choice(",,;\t"), quoting=quoting).writerows(rows)
        return self.dice.choice(["", "\ufeff"]) + text.getvalue()


def write(drawn, folder, save):
    for path, label in drawn.photos.items():
        (folder / "val" / path).parent.mkdir(parents=True, exist_ok=True)
        save(folder / "val" / path, label)
    for name in ("Thumbs.db", ".DS_Store"):
        (folder / "val" / name).touch()
    for name, text in drawn.texts.items():
        (folder / name).write_text(text, encoding="utf-8", newline="")


@pytest.mark.parametrize("seed", range(60))
def test_a_perfect_model_scores_every_photo_or_is_refused(project, plan, seed):
    nodes = [("ReduceMean", ["x"], ["y"], {"axes": [2, 3], "keepdims": 0})]
    models.onnx_graph(project / "m.onnx", nodes, {"x": ("float32", ["N", 3, 4, 4])}, {"y": ("float32", ["N", 3])})
    drawn = Drawer(seed).draw()
    write(drawn, project, lambda path, label: Image.new("RGB", (4, 4), COLOURS[label]).save(path))
    try:
        made = plan(toml=tomli_w.dumps({"models": [drawn.table]}) + QUICK, for_phones=False)
    except UsageError:
        assert not drawn.is_sound
    else:
        scored = accuracy(made)
        assert (scored.metrics["top_1"], scored.samples) == (1, len(drawn.photos))


def joined(seed, folder):
    """Whether the data set was taken. It leaves the model out, to try many more."""
    drawn = Drawer(seed).draw()
    write(drawn, folder, lambda path, label: path.write_text(str(label)))
    table = ModelTable.model_validate(drawn.table)
    try:
        labels = Labels(table, table.dataset, "dataset")
        classes = labels.classes({3})
        numbers = labels.read(classes, len(labels.files))
    except UsageError as error:
        assert not drawn.is_sound, (seed, drawn, error)
        return False
    if len(classes.names) not in (0, 3) or max(numbers) > 2:  # They do not fit the output.
        assert not drawn.is_sound, (seed, drawn)
        return False
    assert len(numbers) == len(drawn.photos), (seed, drawn)
    assert numbers == [int(file.read_text()) for file in labels.files], (seed, drawn)
    return True


def test_every_label_goes_to_its_own_photo(tmp_path, monkeypatch):
    taken = 0
    for seed in range(1000):
        (folder := tmp_path / str(seed)).mkdir()
        monkeypatch.chdir(folder)
        taken += joined(seed, folder)
    assert 300 < taken < 700
