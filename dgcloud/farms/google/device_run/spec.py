from dgcloud.farms.google.sign_in import CREDENTIAL_FILES, SECRET_PREFIXES, SIGN_IN, SIGN_IN_STEP
from dgcloud.farms.spec import FarmSpec

SPEC = FarmSpec(
    title="Device Run",
    adapter="dgcloud.farms.google.device_run.farm:DeviceRun",
    settings="dgcloud.farms.google.settings:GoogleSettings",
    external_sign_in=SIGN_IN,
    secret_prefixes=SECRET_PREFIXES,
    credential_files=CREDENTIAL_FILES,
    init_text="""\
devices = ["shiba-34", "tokay-34"]              # Pixel 8 and 9; see `dgcloud devices --farm device-run`

[farms.device-run]
# project = "my-project"                        # the default is your Google credentials' own
# bucket = "my-bucket"
""",
    sign_in_step=SIGN_IN_STEP,
)
