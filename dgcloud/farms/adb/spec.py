from dgcloud.farms.spec import FarmSpec

SPEC = FarmSpec(
    title="adb",
    adapter="dgcloud.farms.adb.farm:AdbFarm",
    settings="dgcloud.farms.adb.settings:AdbSettings",
    init_text="""\
devices = []                                    # serial numbers; none means every attached phone
""",
)
