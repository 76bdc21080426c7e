from dgcloud.farms.spec import FarmSpec, NextStep

SPEC = FarmSpec(
    title="BrowserStack",
    adapter="dgcloud.farms.browserstack.farm:BrowserStack",
    settings="dgcloud.farms.browserstack.settings:BrowserStackSettings",
    secrets=("BROWSERSTACK_USERNAME", "BROWSERSTACK_ACCESS_KEY"),
    secret_prefixes=("BROWSERSTACK_",),
    init_text="""\
devices = ["Google Pixel 7-13.0", "Google Pixel 8-14.0"]  # see `dgcloud devices --farm browserstack`
""",
    sign_in_step=NextStep("dgcloud auth login browserstack", "keep your access key in the keyring"),
)
