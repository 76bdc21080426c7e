"""How samples, labels, classes and outputs are joined."""

import csv

import numpy as np
import pytest

from dgcloud.host.execution import execute
from dgcloud.suite.fingerprint import fingerprint
from dgcloud.suite.loading import load_suite
from dgcloud.suite.request import SuiteRequest
from tests.support import models, needs
from tests.support.suite.samples import QUICK, accuracy, entry

ONE_HOT = np.eye(3, dtype="f4")
TABLE = entry('dataset = { inputs.x.file = "data", labels = "labels.txt", classes = "classes.txt" }')


@pytest.fixture
def samples(project):
    """Saves a sample under each name. The model gives the first the class 0, the next 1, 2, 0 and so on."""
    models.onnx_identity(project / "m.onnx", shape=["N", 3])
    (project / "classes.txt").write_text("cat\ngreat white shark\ncafé\n", encoding="utf-8")

    def save(names="s0 s1 s2 s3", labels=None):
        for number, name in enumerate(names.split()):
            (project / "data" / name).parent.mkdir(parents=True, exist_ok=True)
            np.save(project / "data" / f"{name}.npy", ONE_HOT[number % 3])
        if labels is not None:
            (project / "labels.txt").write_bytes(labels if isinstance(labels, bytes) else labels.encode())

    return save


@pytest.fixture
def score(plan):
    def call(toml=TABLE, **options):
        scored = accuracy(plan(toml=toml + QUICK, for_phones=False, **options))
        return scored.metrics["top_1"], scored.samples

    return call


@pytest.mark.parametrize(
    "content",
    [
        "0\n1\n2\n1\n",
        "0\r\n1\r\n2\r\n1\r\n\r\n".encode("utf-16"),
        "# label\n0.000e+00\n1.000e+00\n2.000e+00\n1.000e+00",
        "cat\ngreat white shark\ncafé\ngreat white shark".encode("utf-8-sig"),
        "Cat\ngreat\u00a0white_shark\ncafe\u0301\n1",
        "file,label\ns3.npy,1\ns0.npy,0\ns1.npy,1\ns2.npy,2",
        "S3.NPY,1\nS0.NPY,0\nS1.NPY,1\nS2.NPY,2",
        "val/s0.JPEG 0\nval/s1.JPEG 1\nval/s2.JPEG 2\nval/s3.JPEG 1",
        "s0.npy cat\ns1.npy great white shark\ns2.npy café\ns3.npy great white shark",
        "0,\n1,\n2,\n1,",
        "s0.npy,0,\ns1.npy,1,\n,,\ns2.npy,2,\ns3.npy,1,",
        "0,s0.npy\n1,s1.npy\n2,s2.npy\n1,s3.npy",
        "0 s0\n1 s1\n2 s2\n1 s3",
        'sep=;\nfile;label;note\ns0.npy;0;"a; b"\ns1.npy;1;"two\nlines"\ns2.npy;2;\ns3.npy;1;val',
        ",width,file,label\n0,2,s0.npy,0\n1,2,s1.npy,1\n2,1,s2.npy,2\n3,1,s3.npy,1",
        ",0,1\n0,s3,1\n1,s2,2\n2,s1,1\n3,s0,0",
        "s0.npy\tcat\t0\ns1.npy\tgreat white shark\t1\ns2.npy\tcafé\t2\ns3.npy\tgreat white shark\t1",
        "label\n0\n1\n2\n1",
        ",label\n0,0\n1,1\n2,2\n3,1",
    ],
    ids=range(19),
)
def test_labels_as_people_write_them(samples, plan, content):
    samples(labels=content)
    made = plan(toml=TABLE + QUICK)
    assert [step.label for (step,) in made.workload.sequences] == [0, 1, 2, 1]
    assert accuracy(made).metrics["top_1"] == 0.75


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("0\n1\n2", "has 3 labels, but there are 4 samples"),
        ("0\n1\n2\n3", "sample 4 has the class 3, but the output 'y' has 3 classes"),
        ("0\n1\ncats\n1", "labels.txt, line 3: 'cats' is not in classes.txt.\nDid you mean 'cat'?"),
        ("cats\n0\n1\n2\n1", "line 1: 'cats' is not in"),
        ("s0.npy 0\ns1.npy 1", "no line for data/s2.npy. There are 2 labels and 4 samples"),
        ("s0,0\ns1,1\ns2,2\ns3,0\ns4,1", "line 5: 's4' does not match any sample. There are 5 labels and 4 samples"),
        ("a.jpg,0\nb.jpg,1\nc.jpg,2\nd.jpg,0", "line 1: 'a.jpg' does not match any sample"),
        ("id,label\n7,0\n8,1\n9,2\n10,1", "line 2: '7' does not match any sample"),
        (",label\n1,1\n0,0\n2,2\n3,0", "line 2: '1' does not match any sample"),
        ("s0.npy,0,2\ns1.npy,1,2\ns2.npy,2,1\ns3.npy,1,1", "columns 2 and 3 could both be the classes"),
        ("s0.npy,dog,2\ns1.npy,cat,2\ns2.npy,cat,1\ns3.npy,cat,1", "columns 2 and 3 could both be the classes"),
        ("s0.npy,0\ns1.npy,1\ns2.npy,2\ns3.npy,1\ns0.npy,1", "lines 1 and 5 could both be for data/s0.npy"),
        ("cat,s0.npy\ncats,s1.npy\ncat,s2.npy\ncat,s3.npy", "line 2: 'cats' is not in"),
        (",file\n0,s0.npy\n1,s1.npy\n2,s2.npy\n3,s3.npy", "has no column of classes"),
        ("", "has 0 labels"),
        ("label", "has 0 labels"),
    ],
    ids=range(16),
)
def test_labels_that_do_not_fit(samples, refusal, content, message):
    samples(labels=content)
    assert message in refusal(toml=TABLE)


def test_numbers_that_lost_their_zeros_name_their_files_beside_an_index(samples, score):
    samples("000000 000001 000002 000003", ",id,label\n0,2,2\n1,0,0\n2,3,0\n3,1,1")
    assert score() == (1, 4)


def test_files_of_one_name_in_several_folders_keep_their_own_labels(samples, score, refusal):
    samples("cats/1 dogs/1", "C:\\val\\Dogs\\1.jpg 1\nC:\\val\\cats\\1.jpg 0")
    assert score() == (1, 2)
    samples("", "1.jpg 0")
    assert "could be data/cats/1.npy or data/dogs/1.npy" in refusal()


@pytest.mark.parametrize("names", ["2 10 11", "B a c", "a/2 a/3 b/1"])
@pytest.mark.parametrize("keys", ["labels = 'labels.txt'", "labels = 'labels.npy'", "labels = 'labels.txt', steps = 1"])
def test_labels_in_a_row_are_refused_where_the_files_have_two_orders(project, samples, refusal, names, keys):
    samples(names, "0\n1\n2")
    np.save(project / "labels.npy", [0, 1, 2])
    pattern = "data/*/*" if "/" in names else "data"
    assert "the files' order is unclear" in refusal(toml=entry(f"dataset = {{ inputs.x.file = '{pattern}', {keys} }}"))


def test_steps_takes_a_part_of_a_larger_table_but_not_of_a_longer_list(samples, score, refusal):
    samples(labels="s9,2\ns1,1\ns0,0")
    toml = TABLE.replace("labels =", "steps = 2, labels =")
    assert score(toml) == (1, 2)
    samples(labels="0\n1\n2\n0")
    assert score(toml) == (1, 2)
    samples(labels="2\n0\n1\n2\n0")
    assert "has 5 labels, but there are 4 samples" in refusal()


def test_the_rows_of_an_array_have_no_names(project, samples, score, refusal):
    np.save(project / "x.npy", ONE_HOT)
    samples("", "id,label\n0,0\n1,1\n2,2")
    assert score(TABLE.replace('"data"', '"x.npy"')) == (1, 3)
    samples("", "b.jpg,1\na.jpg,0\nc.jpg,2")
    assert "rows of an array" in refusal()


def test_a_sample_behind_a_broken_link_is_not_left_out(project, samples, refusal):
    samples("0/a 1/b")
    (project / "data/1/c.npy").symlink_to("nowhere")
    (project / "data/1/up").symlink_to("..")
    assert "c.npy does not exist" in refusal(toml=entry("dataset.inputs.x.file = 'data'"))


@pytest.mark.parametrize(
    "classes", ["class\nant\nbee\ncow", "0 ant\n1 bee\n2 cow\n", "index,name\n0,ant\n1,bee\n2,cow", "\nant\n\nbee\ncow"]
)
def test_classes_as_people_write_them(project, samples, score, classes):
    samples("a b c", "ant\nbee\ncow")
    (project / "classes.txt").write_text(classes)
    assert score() == (1, 3)


@pytest.mark.parametrize(
    ("classes", "labels", "message"),
    [
        ("bee\ncow", "bee\nbee\ncow", "has 2 names, from 'bee' on, but the output 'y' has 3 classes"),
        ("bee\ncow", "0\n1\n1", "has 2 names"),
        ("Animals\nant\nbee\ncow", "ant\nant\nbee", "has 4 names, from 'Animals' on"),
        ("crane\nbee\ncrane", "crane\nbee\ncrane", "'crane' appears twice in classes.txt, for the classes 0 and 2"),
    ],
)
def test_classes_that_do_not_fit(project, samples, refusal, classes, labels, message):
    samples("a b c", labels)
    (project / "classes.txt").write_text(classes)
    assert message in refusal(toml=TABLE)


def test_a_name_that_stands_twice_may_be_labelled_by_number(project, samples, score):
    samples("a b c", "0\nbee\n2")
    (project / "classes.txt").write_text("crane\nbee\ncrane")
    assert score() == (1, 3)


def test_a_folder_for_each_class_needs_no_labels(samples, score, refusal, plan):
    samples("dog/1 ant/1 cat/deeper/1 dog/2")
    folder = entry("dataset.inputs.x.file = 'data'")
    assert 'dataset.classes = ["ant", "cat", "dog"]' in refusal(toml=folder)
    named = folder + "\ndataset.classes = ['dog', 'ant', 'cat']"
    assert score(named) == (1, 4)
    assert "takes 3 of the 4 files" in refusal(toml=named.replace("'data'", "'data/*/*.npy'"))
    assert "'cat' is not in `classes`" in refusal(toml=named.replace("cat", "cow"))
    unscored = plan(toml=folder.replace("'data'", "'data/*/*.npy'"))
    assert unscored.workload.evaluator is None and "is not scored" in unscored.notices


def test_numbered_folders_need_no_classes_unless_they_sort_otherwise(samples, score, refusal):
    samples("0/a 1/a 2/a")
    assert score(entry("dataset.inputs.x.file = 'data'")) == (1, 3)
    samples("10/a")
    assert "nothing says which of the model's scores" in refusal()


def test_a_samples_folder_is_in_the_fingerprint(project, samples):
    def digests():
        found = fingerprint(load_suite(SuiteRequest(cwd=project)).models[0])
        return found.work, found.checks

    samples("0/a 0/b 1/c")
    (project / "dgcloud.toml").write_text(entry("dataset.inputs.x.file = 'data'"))
    work, checks = digests()
    (project / "data/0/b.npy").rename(project / "data/1/b.npy")
    assert digests()[0] == work and digests()[1] != checks


def several_outputs(path, **outputs):
    """Each output is made from `x` by an operator, and has a type and a shape."""
    options = {"Concat": (["x", "x"], {"axis": 1}), "ArgMax": (["x"], {"axis": 1})}
    nodes = []
    for name, (operator, *_) in outputs.items():
        inputs, attributes = options.get(operator, (["x"], {}))
        nodes.append((operator, inputs, [name], attributes))
    types = {name: tuple(described[1:]) for name, described in outputs.items()}
    models.onnx_graph(path, nodes, {"x": ("float32", ["N", 3])}, types)


@pytest.mark.parametrize("first", [("Concat", "float32", ["N", "size"]), ("ArgMax", "int64", ["N", 1])])
def test_the_output_that_fits_the_classes_is_scored(project, samples, plan, first):
    samples(labels="0\n1\n2\n0")
    several_outputs(project / "m.onnx", first=first, scores=("Identity", "float32", ["N", "classes"]))
    made = plan(toml=TABLE + QUICK, for_phones=False)
    assert (made.workload.evaluator.output, accuracy(made).metrics["top_1"]) == (1, 1)


def test_a_key_chooses_among_outputs_that_both_fit(project, samples, score, refusal):
    samples(labels="0\n1\n2\n0")
    several_outputs(project / "m.onnx", cost=("Neg", "float32", ["N", 3]), scores=("Identity", "float32", ["N", 3]))
    assert "'cost' and 'scores' could both be" in refusal(toml=TABLE)
    assert score(TABLE + "\nevaluator = { kind = 'top_k', output = 'scores' }") == (1, 4)
    assert score(TABLE + "\nevaluator = { kind = 'top_k', output = 0 }") == (0, 4)
    assert "Did you mean 'scores'?" in refusal(toml=TABLE + "\nevaluator = { kind = 'top_k', output = 'score' }")
    assert "Remove `threshold`" in refusal(toml=TABLE + "\nevaluator = { kind = 'top_k', output = 1, threshold = 1 }")


def test_what_is_not_a_row_of_scores_is_refused(project, samples, refusal):
    samples("a b", "0\n1")
    several_outputs(project / "m.onnx", best=("ArgMax", "int64", ["N", 1]))
    assert "no output holds scores" in refusal(toml=TABLE)
    models.onnx_identity(project / "m.onnx", shape=[2, 3])
    np.save(project / "x.npy", np.ones((2, 2, 3), "f4"))
    assert "is [2, 3], which is not one score" in refusal(toml=TABLE.replace('"data"', '"x.npy"'))


@pytest.mark.parametrize("values", [[0.1, 0.6, 0.4, 1], [-3, 0.2, -0.1, 4]])
def test_one_score_tells_two_classes_apart(project, samples, score, values):
    samples("", "no\nyes\nno\nyes")
    models.onnx_identity(project / "m.onnx", shape=["N", 1])
    keys = f"dataset = {{ inputs.x.values = {values}, labels = 'labels.txt', classes = ['no', 'yes'] }}"
    assert score(entry(keys)) == (1, 4)


def test_the_harness_counts_the_classes_where_the_host_cannot(samples, plan, no_runtimes):
    samples("a b", "0\n1")
    keys = "inputs.x = { file = 'data', dtype = 'float32', shape = [1, 3] }, labels = 'labels.txt'"
    made = plan(toml=entry(f"dataset = {{ {keys}, classes = ['ant', 'bee'] }}") + QUICK)
    assert "has 3 classes, but 2 are named" in accuracy(made).problem


STATEFUL = (
    """[[models]]\nfile = "net"\ndataset = { inputs.0 = { file = "data", shape = [1, 3] }, labels = "labels.txt" }"""
)


@pytest.mark.parametrize("module", ["ai_edge_litert", "torch", "executorch"])
def test_a_models_own_state_is_reset_between_samples(project, samples, cli, module):
    needs.modules(module)
    if module == "ai_edge_litert":
        models.tflite_recurrent(project / "net")
    else:
        models.torch_accumulator(project / "net", executorch=module == "executorch")
    samples(labels="0\n1\n2\n0")
    (project / "dgcloud.toml").write_text(STATEFUL + "\nreference = 'host'" + QUICK)
    done = cli("submit")
    assert done.returncode == 0 and "top-1 100.0% of 4" in done.stdout


def test_a_model_without_state_is_loaded_once(project, plan, child_probe):
    needs.modules("torch")
    models.pytorch_model(project / "net")
    np.save(project / "x.npy", np.random.default_rng(0).random((5, 16), "f4"))
    toml = '[[models]]\nfile = "net"\ndataset.inputs.x = { file = "x.npy", shape = [1, 16] }'
    assert not plan(toml=toml, for_phones=False).workload.stateful


def test_a_baselines_state_is_reset_too(project, samples, plan):
    needs.modules("ai_edge_litert")
    models.tflite_recurrent(project / "old")
    models.tflite_model(project / "net", width=3)
    samples(labels="0\n1\n2\n0")
    made = plan(toml=STATEFUL + "\nbaseline = 'old'" + QUICK + "\npaired_blocks = 2", for_phones=False)
    pairs = next(record.pairs for record in execute(made.bundle) if getattr(record, "pairs", None))
    assert not made.workload.stateful and pairs.baseline_top1 == 1


def test_every_report_shows_a_scores_count(project, samples, cli):
    samples(labels="0\n1\n2\n1")
    (project / "dgcloud.toml").write_text(TABLE + QUICK)
    assert "top-1 75.0% of 4" in cli("submit").stdout
    for report_format in ("markdown", "html"):
        assert "top-1 75.0% of 4" in cli("report", "--format", report_format).stdout
    (row,) = csv.DictReader(cli("report", "--format", "csv").stdout.splitlines())
    assert row["accuracy_samples"] == "4"
    assert "75.0% of 4" in cli("compare", "--scenario", "cpu_1thread", "--scenario", "cpu_2threads").stdout


@pytest.mark.parametrize(
    ("classes", "labels", "said"),
    [("0\n2\n1", "0\n1\n2\n0", "may be the class of that name"), ("1 a\n2 b\n3 c", "1\n2\n2\n1", "from 1, but")],
)
def test_numbers_that_may_be_names_or_places_are_refused(project, samples, refusal, classes, labels, said):
    samples(labels=labels)
    (project / "classes.txt").write_text(classes)
    assert said in refusal(toml=TABLE)
