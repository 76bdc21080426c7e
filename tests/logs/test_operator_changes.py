"""Which operators are blamed for a slow-down. A profile is written as {name: (type, milliseconds[, provider])}."""

import random

import pytest

from dgcloud.logs.cells import to_result
from dgcloud.logs.operator_changes import MOST_CHANGES, operator_changes
from dgcloud.schema.records import Backend, Block, CellRecord, Operator, Pairs
from dgcloud.schema.work import Work

NET = {"stem": ("Conv", 1), "block": ("Conv", 4), "neck": ("Conv", 2), "pool": ("MaxPool", 0.5), "head": ("Gemm", 0.5)}
ONNX_CPU = "CPUExecutionProvider"


def profile(operators, scale=1):
    listed = []
    for name, (op_type, time_ms, *provider) in operators.items():
        time_ns = round(time_ms * scale * 1e6)
        times = {"count": 10, "total_ns": 10 * time_ns, "median_ns": time_ns, "min_ns": time_ns}
        listed.append(Operator(name=name, op_type=op_type, provider=provider[0] if provider else ONNX_CPU, **times))
    return listed


def job(before, after, *, drift=1, ratio=None):
    """The blocks agree with the profiles, unless `ratio` says otherwise. `drift` slows the second profile alone."""
    before_ms, after_ms = (sum(operator[1] for operator in side.values()) for side in (before, after))
    before_ns = round(before_ms * 1e6)
    after_ns = round(before_ns * ratio) if ratio else round(after_ms * 1e6)
    return Pairs(
        blocks=[Block(order="ABBA", baseline_ns=[[before_ns]] * 2, candidate_ns=[[after_ns]] * 2)],
        baseline_sha256="",
        baseline_size_bytes=0,
        baseline_profile=profile(before),
        candidate_profile=profile(after, drift),
    )


def named(*jobs):
    return [(change.name, change.kind) for change in operator_changes(jobs)]


def numbered(*times_ms):
    return {f"conv_{number}": ("Conv", time_ms) for number, time_ms in enumerate(times_ms)}


def test_the_largest_growth_comes_first_with_both_medians():
    first, second = operator_changes([job(NET, NET | {"stem": ("Conv", 6), "pool": ("MaxPool", 2.5)})])
    assert first.model_dump() == {"name": "stem", "type": "Conv", "baseline_ms": 1, "candidate_ms": 6, "kind": "grew"}
    assert second.name == "pool"


@pytest.mark.parametrize("planted", [("Conv", 4), ("Conv", 7), ("Erf", 3)])
def test_a_new_operator_is_named_alone(planted):
    assert named(job(NET, NET | {"planted": planted})) == [("planted", "appeared")]


def test_an_insertion_that_renumbers_the_later_nodes_blames_none_of_them():
    (change,) = operator_changes([job(numbered(1, 8, 2, 5, 1), numbered(1, 12, 8, 2, 5, 1))])
    assert (change.name, change.candidate_ms, change.kind) == ("conv_1", 12, "appeared")


def test_a_last_layer_that_hands_its_outputs_name_on_is_not_new():
    before = {"a": ("Conv", 1), "b": ("Conv", 2), "y": ("Conv", 5)}
    after = {"a": ("Conv", 1), "b": ("Conv", 2), "c": ("Conv", 5), "y": ("Tanh", 2)}
    assert [(each.name, each.type) for each in operator_changes([job(before, after)])] == [("y", "Tanh")]


def test_a_re_export_that_renames_everything_gives_totals_by_type():
    after = {f"new/{name}": operator for name, operator in (NET | {"stem": ("Conv", 3)}).items()}
    (change,) = operator_changes([job(NET, after)])
    assert (change.name, change.baseline_ms, change.candidate_ms) == ("all Conv", 7, 9)


def test_an_operator_that_was_fused_differently_is_not_blamed_for_anothers_growth():
    before = NET | {"product": ("MatMul", 3), "bias": ("Add", 0.2)}
    after = NET | {"dense": ("FusedGemm", 3.1), "block": ("Conv", 6)}
    assert named(job(before, after)) == [("block", "grew")]


def test_an_operator_keeps_its_history_when_its_type_changes():
    (change,) = operator_changes([job(NET, NET | {"head": ("QGemm", 3)})])
    assert (change.name, change.type, change.baseline_ms) == ("head", "QGemm", 0.5)


def test_an_operator_that_leaves_xnnpack_fell_back():
    before = {"a": ("CONV_2D", 2, "XNNPACK"), "b": ("CONV_2D", 1, "XNNPACK")}
    assert named(job(before, before | {"b": ("CONV_2D", 4, "CPU")})) == [("b", "fell_back")]


def test_an_operator_that_leaves_an_accelerators_partition_fell_back():
    nnapi = "NnapiExecutionProvider"
    before = {"Nnapi_123_0": ("Nnapi_123_0", 4, nnapi)}
    after = {"Nnapi_77_0": ("Nnapi_77_0", 2, nnapi), "resize": ("Resize", 3), "Nnapi_77_1": ("Nnapi_77_1", 2, nnapi)}
    assert named(job(before, after)) == [("resize", "fell_back")]


def test_sides_of_unlike_runtimes_are_not_compared():
    assert named(job(NET, {"stem": ("CONV_2D", 30, "CPU")})) == []


def test_a_phone_that_slowed_between_the_two_profiles_blames_only_what_grew():
    assert named(job(NET, NET | {"neck": ("Conv", 5)}, drift=1.5)) == [("neck", "grew")]


def test_nothing_is_named_where_the_candidate_was_no_slower():
    assert named(job(NET, NET | {"neck": ("Conv", 5)}, ratio=1)) == []


def test_what_grew_in_one_job_of_two_is_noise():
    slower = NET | {"neck": ("Conv", 6)}
    assert named(job(NET, slower | {"stem": ("Conv", 3)}, ratio=1.5), job(NET, slower)) == [("neck", "grew")]


def test_a_small_growth_is_named_where_it_is_the_whole_slow_down():
    assert named(job(NET, NET | {"block": ("Conv", 4.4)})) == [("block", "grew")]


def test_jitter_of_a_few_percent_is_never_named():
    generator = random.Random(0)

    def jittered(operators):
        return {name: (kind, time_ms * generator.uniform(1, 1.1)) for name, (kind, time_ms) in operators.items()}

    for _ in range(50):
        before = numbered(*(generator.uniform(0.1, 3) for _ in range(30)))
        after = before | {"planted": ("Conv", 8)}
        ratio = 1 + 8 / sum(time_ms for _, time_ms in before.values())
        jobs = [job(jittered(before), jittered(after), ratio=ratio) for _ in range(2)]
        assert named(*jobs) == [("planted", "appeared")]


def test_a_job_without_profiles_adds_nothing_and_the_list_is_bounded():
    bare = job(NET, NET).model_copy(update={"baseline_profile": []})
    assert named(bare) == []
    many = {f"op{number}": (f"Type{number}", 1) for number in range(5000)}
    assert len(named(job(many, {name: (kind, 2) for name, (kind, _) in many.items()}))) <= MOST_CHANGES


def test_a_slow_down_that_is_spread_over_many_operators_is_named_by_their_type():
    before = numbered(*[1] * 200) | {"pool": ("MaxPool", 20)}
    after = numbered(*[1.5] * 200) | {"pool": ("MaxPool", 20)}
    (change,) = operator_changes([job(before, after)])
    assert (change.name, change.baseline_ms, change.candidate_ms) == ("all Conv", 200, 300)


def test_a_library_that_slows_every_convolution_keeps_each_ones_own_figures():
    changes = operator_changes([job(numbered(2, 3, 4.5), numbered(3, 4.5, 6.75))])
    listed = [(each.name, each.baseline_ms, each.candidate_ms) for each in changes]
    assert listed == [("conv_2", 4.5, 6.75), ("conv_1", 3, 4.5), ("conv_0", 2, 3)]


def test_a_new_operator_is_not_taken_for_one_that_grew_from_its_cost():
    after = NET | {"neck": ("Conv", 7), "planted": ("Conv", 2)}
    assert named(job(NET, after)) == [("neck", "grew"), ("planted", "appeared")]


def shares(leasts_ms, medians_ms, work=None):
    operators = profile(numbered(*medians_ms))
    for operator, least_ms in zip(operators, leasts_ms, strict=True):
        operator.min_ns = round(least_ms * 1e6)
    operators[0].total_ns *= 25
    identity = {"case": 0, "model": "m", "scenario": "s", "model_sha256": "", "model_size_bytes": 0}
    cell = CellRecord(**identity, status="ok", backend=Backend(), profile=operators, pairs=job(NET, NET), work=work)
    return [round(operator.percent) for operator in to_result(cell, None, None).profile]


def test_shares_follow_the_medians_and_not_one_interrupted_inference():
    assert shares([0.9, 1, 0.8], [1, 1, 1]) == [33, 33, 33]


def test_where_most_inferences_were_interrupted_shares_follow_the_fastest():
    assert shares([2.5, 2.5, 2.5], [2.56, 8.97, 12.7]) == [33, 33, 33]


def test_the_fastest_is_not_used_where_it_did_less_work():
    assert shares([0, 1], [3, 1]) == [75, 25]
    assert shares([1, 1], [3, 1], Work(settings={"step_shapes": "0a1b"})) == [75, 25]
