"""Uploads APKs, or finds earlier uploads of the same bytes: BrowserStack takes only five a minute."""

from dataclasses import dataclass
from datetime import UTC, datetime

from dgcloud.clock import DAY_SECS
from dgcloud.farms.browserstack.api import ESPRESSO, Api
from dgcloud.farms.http.replies import Json
from dgcloud.farms.http.retries import ONCE
from dgcloud.farms.http.transfers import APK_TYPE, concurrently, uploading
from dgcloud.farms.memo import Memo
from dgcloud.schema.apks import Apk, ApkSet

_MAX_AGE_SECS = 28 * DAY_SECS  # Uploads are deleted after 30 days.
_UPLOAD_ATTEMPTS = 9  # The waits between them add up to more than the rate limit's minute.


@dataclass(frozen=True)
class _Kind:
    route: str
    url_keys: tuple[str, ...]
    file_name: str
    """Without further dots, which are reported to break an upload."""


_APP = _Kind("app", ("app_url",), "dgcloud-app.apk")
_TEST = _Kind("test-suite", ("test_suite_url", "test_url"), "dgcloud-androidTest.apk")


@dataclass(frozen=True)
class Uploaded:
    app: str
    test: str
    reused: bool


def upload_apks(api: Api, apks: ApkSet, *, afresh: bool) -> Uploaded:
    assert apks.test, "BrowserStack has no game loops"

    def provide(item: tuple[_Kind, Apk]) -> tuple[str, bool]:
        """The APK's bs:// URL, and whether it is that of an earlier upload."""
        kind, apk = item
        memo = Memo("browserstack-uploads", f"{api.account} {apk.sha256}", _MAX_AGE_SECS, api.context.clock)
        if not afresh:
            earlier_url = memo.read() or _look_up(api, kind, apk)
            if earlier_url:
                return earlier_url, True
        url = api.retry(lambda: _upload(api, kind, apk), _UPLOAD_ATTEMPTS)
        memo.write(url)
        return url, False

    (app, app_reused), (test, test_reused) = concurrently(provide, [(_APP, apks.app), (_TEST, apks.test)])
    return Uploaded(app, test, app_reused or test_reused)


def _upload(api: Api, kind: _Kind, apk: Apk) -> str:
    with uploading(api, apk, kind.file_name) as content:
        parts = {"data": {"custom_id": _custom_id(apk)}, "files": {"file": (kind.file_name, content, APK_TYPE)}}
        reply = api.json("POST", f"{ESPRESSO}/{kind.route}", attempts=ONCE, **parts)
    if url := _url_in(reply, kind):
        return url
    raise api.failure(f"did not take {kind.file_name}: {reply.complaint or 'it gave no reason'}", transient=False)


def _look_up(api: Api, kind: _Kind, apk: Apk) -> str:
    """Finds another machine's upload. Its bs:// URL is used, because a later upload can take over a custom id."""
    listed = api.optional(f"{ESPRESSO}/{kind.route}s")
    uploads = list(listed)
    if isinstance(listed.value, dict):  # The list may come wrapped in an object, under any key.
        for key in listed.value:
            uploads.extend(listed[key])
    for item in uploads:
        if item["custom_id"].text == _custom_id(apk) and _age_secs(api, item) < _MAX_AGE_SECS:
            return _url_in(item, kind)
    return ""


def _url_in(upload: Json, kind: _Kind) -> str:
    for key in kind.url_keys:
        if upload[key].text:
            return upload[key].text
    return ""


def _custom_id(apk: Apk) -> str:
    return f"dgcloud-{apk.sha256}"


def _age_secs(api: Api, upload: Json) -> float:
    try:
        uploaded = datetime.fromisoformat(upload["uploaded_at"].text[:10]).replace(tzinfo=UTC)
    except ValueError:
        return 0
    return api.context.clock.now_secs() - uploaded.timestamp()
