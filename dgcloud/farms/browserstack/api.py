"""Where BrowserStack is, and how to sign in to it."""

import base64
import re

from dgcloud.farms.browserstack.settings import BrowserStackSettings
from dgcloud.farms.http.client import Client
from dgcloud.farms.http.credentials import Authorisation, FixedCredentials, Vendor
from dgcloud.farms.http.replies import segment
from dgcloud.farms.port import FarmContext
from dgcloud.vault import farm_secret

AUTOMATE = "https://api-cloud.browserstack.com/app-automate"
ESPRESSO = f"{AUTOMATE}/espresso/v2"
DASHBOARD = "https://app-automate.browserstack.com/dashboard/v2"

BROWSERSTACK = Vendor(
    name="BrowserStack",
    hosts=("api-cloud.browserstack.com", "api.browserstack.com"),  # Logs are on the second.
    endpoint_variable="DGCLOUD_BROWSERSTACK_ENDPOINT",
    sign_in_advice=(
        "Check BROWSERSTACK_USERNAME and BROWSERSTACK_ACCESS_KEY, or run `dgcloud auth login browserstack`. "
        "The plan must include App Automate."
    ),
)


class Api(Client):
    def __init__(self, context: FarmContext) -> None:
        def authorisation() -> Authorisation:
            user = farm_secret("browserstack", "BROWSERSTACK_USERNAME", context.environ)
            key = farm_secret("browserstack", "BROWSERSTACK_ACCESS_KEY", context.environ)
            pair = base64.b64encode(f"{user}:{key}".encode()).decode()
            return Authorisation({"Authorization": f"Basic {pair}"}, (user, key, pair))

        super().__init__(BROWSERSTACK, context, FixedCredentials(authorisation))
        settings = context.settings.table("browserstack", BrowserStackSettings)
        # BrowserStack drops other characters, and a search for the name as it was written would find nothing.
        self.project = re.sub(r"[^A-Za-z0-9.:\[\]/@&'_-]", "", settings.project) or "dgcloud"

    @property
    def account(self) -> str:
        """The service and the user, to which an upload belongs."""
        user, *_ = self._credentials.current().secrets
        return f"{self.context.environ.get(self.vendor.endpoint_variable, '')} {user}"


def build_url(build_id: str) -> str:
    return f"{ESPRESSO}/builds/{segment(build_id)}"
