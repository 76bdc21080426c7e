"""Where App Center is, and how to sign in to it."""

from dgcloud.errors import UsageError
from dgcloud.farms.appcenter.settings import AppCenterSettings
from dgcloud.farms.http.client import Client
from dgcloud.farms.http.credentials import Authorisation, FixedCredentials
from dgcloud.farms.http.replies import segment
from dgcloud.farms.http.vendor import Vendor
from dgcloud.farms.port import FarmContext
from dgcloud.vault import farm_secret

APP_CENTER = Vendor(
    name="App Center",
    hosts=("api.appcenter.ms",),
    endpoint_variable="DGCLOUD_APPCENTER_ENDPOINT",
    sign_in_advice="Give a token with full access in APPCENTER_ACCESS_TOKEN, or by `dgcloud auth login appcenter`.",
    retirement=(
        "Microsoft retired App Center on 2025-03-31, and its API may no longer answer. "
        "The farms firebase, device-run, browserstack and adb run the same suite: change `farm` and `devices`."
    ),
)


class Api(Client):
    def __init__(self, context: FarmContext) -> None:
        def authorisation() -> Authorisation:
            token = farm_secret("appcenter", "APPCENTER_ACCESS_TOKEN", context.environ)
            return Authorisation({"X-API-Token": token}, (token,))

        super().__init__(APP_CENTER, context, FixedCredentials(authorisation))
        self.settings = context.settings.table("appcenter", AppCenterSettings)

    @property
    def owner_and_app(self) -> tuple[str, str]:
        if not self.settings.app:
            raise UsageError("farms.appcenter.app is not set.", 'Add `app = "OWNER/APP"` under [farms.appcenter].')
        owner, _, app = self.settings.app.partition("/")
        return segment(owner), segment(app)

    @property
    def app_url(self) -> str:
        return "https://api.appcenter.ms/v0.1/apps/{}/{}".format(*self.owner_and_app)

    def run_url(self, run_id: str) -> str:
        return f"{self.app_url}/test_runs/{segment(run_id)}"
