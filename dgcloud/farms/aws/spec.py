from dgcloud.farms.aws.sign_in import EXTRA, SIGN_IN
from dgcloud.farms.spec import FarmSpec, NextStep

SPEC = FarmSpec(
    title="AWS Device Farm",
    adapter="dgcloud.farms.aws.farm:DeviceFarm",
    settings="dgcloud.farms.aws.settings:AwsSettings",
    extra=EXTRA,
    external_sign_in=SIGN_IN,
    secret_prefixes=("AWS_",),
    credential_files=("AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_SHARED_CREDENTIALS_FILE", "AWS_CONFIG_FILE"),
    init_text="""\
devices = ["Google Pixel 8:14", "Google Pixel 9:15"]  # see `dgcloud devices --farm aws`

[farms.aws]
project = "dgcloud"                             # the name or ARN of a Device Farm project
""",
    sign_in_step=NextStep("aws configure sso", "sign in to AWS, unless you have a profile or keys"),
)
