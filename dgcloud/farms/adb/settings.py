from dgcloud.schema.base import Section


class AdbSettings(Section):
    uninstall: bool = True
    """Remove the two APKs from the phone afterwards."""
    allow_play_protect: bool = False
    """Use a phone on which Play Protect checks adb's installs, and so may send the APK with your models to Google."""
