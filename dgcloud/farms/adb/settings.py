from dgcloud.schema.base import Section


class AdbSettings(Section):
    uninstall: bool = True
    """Remove the two APKs from the phone afterwards."""
