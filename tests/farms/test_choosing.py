"""`dgcloud devices`: phones chosen by what they are, and a set moved to another farm."""

import json
import tomllib

import pytest

from dgcloud.errors import UsageError
from dgcloud.farms.catalogue import pick
from dgcloud.farms.counterparts import counterpart, from_id
from dgcloud.farms.criteria import sold_gb
from dgcloud.farms.settings import DeviceSet
from dgcloud.schema.devices import Device
from dgcloud.store.runs import Store
from tests.support.farms.project import Project
from tests.support.models import onnx_model
from tests.support.phone.scripted import ScriptedPhone
from tests.support.rehearsal.server import Response

FARMS = ("appcenter", "firebase", "device-run", "browserstack", "aws")


@pytest.fixture
def open_farm(project, open_rehearsal):
    """The first one that is opened holds pixel-set."""

    def open_one(name, in_set=2):
        farm = open_rehearsal(name, ScriptedPhone(), devices=5)
        config = project / "dgcloud.toml"
        earlier = config.read_text() if config.exists() else ""
        config.write_text(f"{earlier}\n{farm.settings_toml()}" if earlier else farm.config_toml(in_set))
        return farm

    return open_one


def listing(cli, *arguments):
    done = cli("devices", *arguments, "--json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def ids(cli, *arguments):
    return sorted(device["id"] for device in listing(cli, *arguments)["devices"])


def pasted(done):
    return tomllib.loads(done.stdout[done.stdout.index("[devices.") :])["devices"]


def measure(farm, project, **facts):
    """Stores a run of pixel-set, whose first device states these facts."""
    assert Project(project, farm, onnx_model(project / "model.onnx")).submit().code == 0
    results = Store.at(project).load(None)
    for result in results.results:
        result.conditions.soc, result.conditions.manufacturer = None, "Google"
    results.results[0].conditions = results.results[0].conditions.model_copy(update=facts)
    Store.at(project).save(results)


@pytest.mark.parametrize("name", [*FARMS, "adb"])
def test_every_farms_catalogue_is_filtered_and_the_printed_set_can_be_used(open_farm, cli, project, name):
    farm = open_farm(name, in_set=5)
    pixel_8, pixel_9, pixel_7, pixel_7_pro, galaxy = farm.device_ids(5)
    assert ids(cli, "--maker", "SAMSUNG") == [galaxy]
    assert ids(cli, "--android", "13", "--form", "phone", "--form", "physical") == sorted([pixel_7, pixel_7_pro])
    assert ids(cli, "--form", "tablet") == ids(cli, "--form", "virtual") == ids(cli, "--abi", "x86") == []

    done = cli("devices", "--maker", "google", "--android", "14+")
    (device_set,) = pasted(done).values()
    assert (device_set["farm"], sorted(device_set["devices"])) == (name, sorted([pixel_8, pixel_9]))
    with (project / "dgcloud.toml").open("a") as config:
        config.write(done.stdout[done.stdout.index("[devices.") :])
    assert ids(cli, "--devices", f"{name}-set") == sorted([pixel_8, pixel_9])


@pytest.mark.parametrize(("versions", "count"), [("14", 2), ("34", 2), ("13-14", 4), ("33-15", 5), ("16+", 0)])
def test_android_is_given_by_release_or_api_level(open_farm, cli, versions, count):
    open_farm("aws")
    assert len(ids(cli, "--android", versions, "--abi", "arm64-v8a")) == count


@pytest.mark.parametrize(
    ("flags", "remedy"),
    [
        ("--android 15-13", "12-14"),
        ("--android 19", "API level"),
        ("--android >=13", "13+"),
        ("--memory-gb lots", "8+"),
        ("--abi arm64", "'arm64-v8a'"),
        ("--form tablets", "'tablet'"),
        ("--like pixel-set", "--farm"),
        ("--like pixel-set --farm aws --maker google", "Leave"),
    ],
)
def test_a_bad_flag_exits_2_before_any_request(open_farm, cli, flags, remedy):
    farm = open_farm("aws")
    done = cli("devices", *flags.split())
    assert (done.returncode, farm.requests) == (2, [])
    assert remedy in done.stderr


def test_a_stored_run_states_the_chip_and_memory_and_the_unknown_are_counted(open_farm, cli, project):
    farm = open_farm("firebase")
    assert listing(cli, "--chip", "tensor")["unstated"] == {"chip": 5}
    measure(farm, project, soc="Google Tensor G3", ram_bytes=7_940_000_000)
    assert ids(cli, "--chip", "tensor g3", "--memory-gb", "8") == ["shiba:34"]
    assert ids(cli, "--memory-gb", "12+") == []
    done = cli("devices", "--chip", "tensor", "--android", "14")
    assert "Google Tensor G3" in done.stdout and "8 GB" in done.stdout
    assert "Left out 1 whose chip is unknown" in done.stdout


def test_a_phone_on_adb_states_its_own_chip_and_memory(open_farm, cli):
    farm = open_farm("adb")
    farm.phones[1].properties |= {"ro.soc.manufacturer": "QTI", "ro.soc.model": "SM8650"}
    assert ids(cli, "--chip", "sm8650", "--memory-gb", "6-8") == [farm.phones[1].serial]


def test_memory_is_counted_as_phones_are_sold():
    assert [sold_gb(int(gibibytes * 2**30)) for gibibytes in (3.6, 5.4, 7.3, 8, 10.9, 15.1)] == [4, 6, 8, 8, 12, 16]


@pytest.mark.parametrize("name", [name for name in FARMS if name != "firebase"])
def test_a_set_leaves_test_lab_with_the_same_phones(open_farm, cli, name):
    open_farm("firebase", in_set=5)
    other = open_farm(name)
    expected = other.device_ids(5)
    del other.models[2]  # The Pixel 7, whose Pro must not take its place.
    done = cli("devices", "--like", "pixel-set", "--farm", name)
    assert pasted(done) == {"pixel-set": {"farm": name, "devices": expected[:2] + expected[3:]}}
    assert "panther:33 has no match: that model is not listed" in done.stdout


def test_a_set_moves_after_its_farm_has_closed(open_farm, cli, project):
    farm = open_farm("firebase")
    measure(farm, project)
    open_farm("aws")
    farm.intercept = lambda request, proceed: Response(410, {"error": {"message": "Test Lab has closed."}})
    proposed = listing(cli, "--like", "pixel-set", "--farm", "aws")["proposed"]
    assert proposed["pixel-set"]["devices"] == ["Google Pixel 8:14", "Google Pixel 9:15"]


def phone(name, maker="Samsung", sdk=34, **facts):
    return Device(id=f"{name}:{sdk}", name=name, maker=maker, sdk=sdk, **facts)


@pytest.mark.parametrize(
    ("ours", "theirs", "reason"),
    [
        (phone("Galaxy S24+"), phone("Samsung Galaxy S24 Plus (Unlocked)", "samsung"), None),
        (phone("SM-S921B"), phone("Samsung Galaxy S24", model_code="SM-S921B"), None),
        (from_id("shiba:34"), phone("Pixel 8", "Google", model_code="shiba"), None),
        (from_id("Google Pixel 8-14.0"), phone("Pixel 8", "Google"), None),
        (from_id("Google Pixel 8 (14)"), phone("Pixel 8", "Google"), None),
        (from_id("Google Pixel 8:14:private"), phone("Pixel 8", "Google"), None),
        (phone("Galaxy S24"), phone("Samsung Galaxy S24+"), "not listed"),
        (phone("Pixel 8", "Google"), phone("Google Pixel 8a", "Google"), "not listed"),
        (phone("OnePlus 12", "OnePlus"), phone("Xiaomi 12", "Xiaomi"), "not listed"),
        (phone("moto g (2022)", "Motorola"), phone("moto g (2023)", "Motorola"), "not listed"),
        (phone("Pixel 8", "Google"), phone("Pixel 8", "Google", virtual=True), "not listed"),
        (phone("Galaxy S24"), phone("Galaxy S24", sdk=35), "another Android"),
        (phone("Galaxy S24", chip="QTI SM8650"), phone("Galaxy S24", chip="Samsung s5e9945"), "another chip"),
        (phone("Galaxy S24"), phone("Galaxy S24", unavailable="offline"), "cannot be used"),
    ],
)
def test_only_the_same_model_with_the_same_android_is_a_match(ours, theirs, reason):
    found = counterpart(ours, [theirs])
    if reason:
        assert found.match is None and reason in found.reason
    else:
        assert found.match == theirs.id


def test_of_several_variants_the_one_with_the_same_code_is_proposed():
    variants = [Device(**dict(phone("Galaxy S24", model_code=code)) | {"id": code}) for code in ("e1q", "e1s")]
    found = counterpart(phone("Galaxy S24", model_code="e1s"), variants)
    assert (found.match, found.others) == ("e1s", ["e1q"])


@pytest.mark.parametrize(
    ("flags", "count"),
    [
        ("--android 13 --android 15", 3),
        ("--farm aws --farm firebase --android 15", 2),
        ("--devices pixel-set --devices more", 3),
        ("--like pixel-set --like more --farm firebase", 3),
    ],
)
def test_each_value_of_a_repeated_flag_counts(open_farm, cli, project, flags, count):
    open_farm("aws")
    open_farm("firebase")
    with (project / "dgcloud.toml").open("a") as config:
        config.write('\n[devices.more]\nfarm = "aws"\ndevices = ["Google Pixel 9:15", "Google Pixel 7:13"]')
    assert len(ids(cli, *flags.split())) == count


def test_each_size_of_memory_counts(open_farm, cli, project):
    measure(open_farm("firebase", in_set=1), project, ram_bytes=7_940_000_000)
    assert ids(cli, "--memory-gb", "8", "--memory-gb", "16") == ["shiba:34"]


def test_a_32_bit_abi_is_unknown_where_only_the_first_abi_is_stated(open_farm, cli, project):
    measure(open_farm("browserstack", in_set=1), project)
    open_farm("aws")
    open_farm("firebase")
    for farm, unstated in (("aws", {"ABI": 5}), ("browserstack", {"ABI": 5}), ("firebase", {})):
        assert listing(cli, "--farm", farm, "--abi", "armeabi-v7a")["unstated"] == unstated
    assert listing(cli, "--farm", "aws", "--abi", "x86")["unstated"] == {}


def remedy_for(wanted, *listed):
    with pytest.raises(UsageError) as raised:
        pick(DeviceSet(farm="aws", devices=[wanted]), [Device(id=each, name=each) for each in listed])
    return raised.value.remedy


@pytest.mark.parametrize("form", ["Google Pixel {}:{}", "Google Pixel {}-{}.0", "Google Pixel {} ({})", "p{}-{}"])
def test_an_unknown_version_is_answered_with_the_same_models_others(form):
    listed = [form.format(*each) for each in (("9", 15), ("8", 13), ("8a", 15), ("8", 14))]
    remedy = remedy_for(form.format("8", 15), *listed)
    assert remedy.startswith(f"Did you mean '{listed[3]}' or '{listed[1]}'?")
    assert "--like" not in remedy


def test_another_farms_id_leads_to_like():
    assert "--like SET --farm aws" in remedy_for("shiba:34", "Google Pixel 8:14")


def like(cli, project, farm, device_id):
    with (project / "dgcloud.toml").open("a") as config:
        config.write(f'\n[devices.old]\nfarm = "{farm}"\ndevices = ["{device_id}"]')
    return " ".join(cli("devices", "--like", "old", "--farm", "aws").stdout.split())


def test_a_model_that_cannot_be_identified_is_not_called_unlisted(open_farm, cli, project):
    open_farm("aws")
    assert "shiba:34 has no match: nothing says which model it is" in like(cli, project, "aws", "shiba:34")


@pytest.mark.parametrize("source", ["catalogue", "stored run"])
def test_a_retired_version_is_identified_by_the_models_others(open_farm, cli, project, source):
    farm = open_farm("firebase")
    if source == "stored run":
        measure(farm, project)
        del farm.models[0]
    open_farm("aws")
    assert "another Android version there. Nearest: Google Pixel 8:14." in like(cli, project, "firebase", "shiba:35")


def test_a_move_prints_all_that_the_new_farm_needs_and_keeps_the_sets_gate(open_farm, cli, project):
    open_farm("aws")
    gate = "gate = { max_median_ms = 60, allow_collapse = true }"
    (project / "dgcloud.toml").write_text(f'[devices.old]\nfarm = "aws"\ndevices = ["Google Pixel 8:14"]\n{gate}')
    done = cli("devices", "--like", "old", "--farm", "aws")
    assert "extra `aws`" in done.stdout and "AWS's profiles" in done.stdout
    (project / "dgcloud.toml").write_text(done.stdout[done.stdout.index("[devices.") :])
    assert pasted(done)["old"]["gate"] == {"max_median_ms": 60, "allow_collapse": True}
    assert "[farms.aws]" in done.stdout
    assert listing(cli, "--like", "old", "--farm", "aws")["farm_table"] is None


def test_a_move_says_to_replace_the_table_and_renew_the_pin(open_farm, cli):
    open_farm("firebase")
    open_farm("aws")
    said = " ".join(cli("devices", "--like", "pixel-set", "--farm", "aws").stdout.split())
    assert "in place of" in said and "baseline accept" in said
