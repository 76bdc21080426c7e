"""Where App Center is, how to sign in to it, and how to upload to it."""

from dataclasses import dataclass

from dgcloud.errors import UsageError
from dgcloud.farms.appcenter.settings import AppCenterSettings
from dgcloud.farms.http.client import Client
from dgcloud.farms.http.credentials import Authorisation, FixedCredentials, Vendor
from dgcloud.farms.http.replies import segment
from dgcloud.farms.http.retries import ONCE, HttpError
from dgcloud.farms.http.transfers import APK_TYPE, concurrently, uploading
from dgcloud.farms.port import FarmContext
from dgcloud.schema.apks import Apk, ApkSet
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

_UPLOAD_IT = 412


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
        owner, app = self.owner_and_app
        return f"https://api.appcenter.ms/v0.1/apps/{owner}/{app}"

    def run_url(self, run_id: str) -> str:
        return f"{self.app_url}/test_runs/{segment(run_id)}"


@dataclass(frozen=True)
class _File:
    apk: Apk
    kind: str
    name: str


def upload_missing(api: Api, run_url: str, apks: ApkSet) -> None:
    """Offers App Center the APKs' hashes, and uploads those that it lacks."""
    assert apks.test, "App Center has no game loops"
    # Microsoft's client looks for this suffix, and the server may too.
    files = [_File(apks.test, "test-file", "dgcloud-androidTest.apk"), _File(apks.app, "app-file", "dgcloud-app.apk")]
    offer = [{"fileType": file.kind, "checksum": file.apk.sha256, "relativePath": file.name} for file in files]
    answers = list(api.json("POST", f"{run_url}/hashes/batch", json=offer))
    by_checksum = {
        answer["checksum"].text or file.apk.sha256: answer["uploadStatus"]
        for file, answer in zip(files, answers, strict=False)
    }

    def upload_if_missing(file: _File) -> None:
        status = by_checksum.get(file.apk.sha256)
        if status and status["statusCode"].number not in (_UPLOAD_IT, None):
            return
        offered_url = status["location"].text if status else ""
        api.retry(lambda: _upload(api, run_url, file, offered_url))

    concurrently(upload_if_missing, files)


def _upload(api: Api, run_url: str, file: _File, offered_url: str) -> None:
    """Uploads one file. Each attempt asks for an address of its own, as one may serve only once."""
    try:
        url = api.send("POST", f"{run_url}/files", attempts=ONCE).location or offered_url
    except HttpError as error:
        # Microsoft's documentation uploads to the address in the hash check's answer; its client does not.
        if error.transient or not offered_url:
            raise
        url = offered_url
    if not url:
        raise api.failure("gave no address to upload to")
    with uploading(api, file.apk, file.name) as content:
        parts = [
            ("relative_path", (None, file.name)),
            ("file", (file.name, content, APK_TYPE)),
            ("file_type", (None, file.kind)),
        ]
        api.send("POST", url, files=parts, anonymous=True, signed=True, accept=(302, 303), attempts=ONCE)
