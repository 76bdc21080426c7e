"""Reading what adb and `am instrument` print."""

import pytest

from dgcloud.farms.adb.attached import parse_listing
from dgcloud.farms.instrumentation import read_ending
from tests.support import needs
from tests.support.phone.deaths import PROCESS_CRASHED
from tests.support.phone.output import result, status

LISTING = """\
* daemon not running; starting now at tcp:5037
* daemon started successfully
List of devices attached
37101FDJH003AB         device usb:1-2 product:shiba model:Pixel_8 device:shiba transport_id:1
adb-37101FDJH003AB-Xk2p1c (2)._adb-tls-connect._tcp device product:shiba model:Pixel_8 device:shiba transport_id:2
R5CW21ABCDE            unauthorized usb:1-3 transport_id:3
192.168.0.2:5555       offline transport_id:4
0123456789ABCDEF       no permissions (user in plugdev group; are your udev rules wrong?); see [a page] usb:1-4
(no serial number)     recovery usb:1-5 transport_id:6
FUTURE1                hibernating

"""


def test_every_line_of_the_listing_is_a_phone_with_its_own_advice():
    phones = parse_listing(LISTING)
    assert [(phone.serial, phone.state, phone.model) for phone in phones] == [
        ("37101FDJH003AB", "device", "Pixel 8"),
        ("adb-37101FDJH003AB-Xk2p1c (2)._adb-tls-connect._tcp", "device", "Pixel 8"),
        ("R5CW21ABCDE", "unauthorized", None),
        ("192.168.0.2:5555", "offline", None),
        ("0123456789ABCDEF", "no permissions", None),
        ("(no serial number)", "recovery", None),
        ("FUTURE1", "hibernating", None),
    ]
    assert [phone.problem for phone in phones[:2]] == [None, None]
    for phone, advice in zip(phones[2:], ["Unlock", "Reconnect", "udev", "Start Android", "hibernating"], strict=True):
        assert advice in phone.problem


@pytest.mark.parametrize(
    ("output", "outcome"),
    [
        (status(2, dgcloud="...") + status(0) + result(-1, stream="OK (1 test)"), "passed"),
        (status(-2, stack="AssertionError") + result(-1, stream="FAILURES!!!"), "failed"),
        (status(1) + PROCESS_CRASHED, "crashed"),
        (status(1) + status(2, dgcloud="..."), "infrastructure"),
        ("INSTRUMENTATION_ABORTED: System has crashed.\n", "infrastructure"),
        ("", "infrastructure"),
    ],
)
def test_the_outcome_comes_from_the_output(output, outcome):
    assert read_ending(output)[0] == outcome


@pytest.mark.parametrize(
    ("name", "outcome"),
    [
        ("pass_three_runs", "passed"),
        ("failures", "failed"),
        ("crash_longmsg", "crashed"),
        ("not_installed", "infrastructure"),
        ("truncated", "infrastructure"),
    ],
)
def test_real_phones_output_is_read_the_same_way(name, outcome):
    output = needs.shared(f"corpus/logs/instrument_{name}.txt").read_text(encoding="utf-8", errors="replace")
    assert read_ending(output)[0] == outcome
