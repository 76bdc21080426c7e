from dgcloud.farms.google.sign_in import CREDENTIAL_FILES, SECRET_PREFIXES, SIGN_IN, SIGN_IN_STEP
from dgcloud.farms.spec import FarmSpec

SPEC = FarmSpec(
    title="Firebase Test Lab",
    adapter="dgcloud.farms.google.firebase.farm:Firebase",
    settings="dgcloud.farms.google.settings:FirebaseSettings",
    external_sign_in=SIGN_IN,
    secret_prefixes=SECRET_PREFIXES,
    credential_files=CREDENTIAL_FILES,
    init_text="""\
devices = ["shiba:34", "tokay:35"]              # Pixel 8 and 9; see `dgcloud devices --farm firebase`

[farms.firebase]
# project = "my-project"                        # the default is your Google credentials' own
""",
    sign_in_step=SIGN_IN_STEP,
)
