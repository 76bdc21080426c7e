"""Every rehearsal of a farm, by name."""

from functools import partial

from tests.rehearsal.adbd import AdbRehearsal
from tests.rehearsal.appcenter import AppCenterRehearsal
from tests.rehearsal.aws import AwsRehearsal
from tests.rehearsal.browserstack import BrowserStackRehearsal
from tests.rehearsal.device_run import DeviceRunRehearsal
from tests.rehearsal.firebase import FirebaseRehearsal

CLOUDS = {
    "appcenter": AppCenterRehearsal,
    "firebase": FirebaseRehearsal,
    "game-loop": partial(FirebaseRehearsal, game_loop=True),
    "device-run": DeviceRunRehearsal,
    "browserstack": BrowserStackRehearsal,
    "aws": AwsRehearsal,
}
PHONE_FARMS = CLOUDS | {"adb": AdbRehearsal}
