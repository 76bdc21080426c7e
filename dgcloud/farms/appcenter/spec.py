from dgcloud.farms.spec import FarmSpec, NextStep

SPEC = FarmSpec(
    title="App Center",
    adapter="dgcloud.farms.appcenter.farm:AppCenter",
    settings="dgcloud.farms.appcenter.settings:AppCenterSettings",
    secrets=("APPCENTER_ACCESS_TOKEN",),
    secret_prefixes=("APPCENTER_",),
    takes_selection=True,
    init_text="""\
selection = "OWNER/pixel-set"                   # your App Center device set, or a selection id

[farms.appcenter]
app = "OWNER/APP"
""",
    sign_in_step=NextStep("dgcloud auth login appcenter", "keep your token; also replace OWNER and APP in the file"),
)
