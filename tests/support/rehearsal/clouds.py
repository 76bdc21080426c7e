"""Every rehearsal of a farm, by name."""

from functools import partial

from tests.support.rehearsal.adbd import AdbRehearsal
from tests.support.rehearsal.appcenter import AppCenterRehearsal
from tests.support.rehearsal.aws import AwsRehearsal
from tests.support.rehearsal.browserstack import BrowserStackRehearsal
from tests.support.rehearsal.device_run import DeviceRunRehearsal
from tests.support.rehearsal.firebase import FirebaseRehearsal

CLOUDS = {
    "appcenter": AppCenterRehearsal,
    "firebase": FirebaseRehearsal,
    "game-loop": partial(FirebaseRehearsal, game_loop=True),
    "device-run": DeviceRunRehearsal,
    "browserstack": BrowserStackRehearsal,
    "aws": AwsRehearsal,
}
PHONE_FARMS = CLOUDS | {"adb": AdbRehearsal}
