"""The real google-auth, against the rehearsal's token service."""

import pytest
from google.auth import jwt

from dgcloud.errors import InfrastructureError, UsageError
from dgcloud.farms.google.credentials import GoogleCredentials
from dgcloud.farms.port import Refused
from tests.support.rehearsal.google import CI_TOKEN, PROJECT
from tests.support.rehearsal.google_logins import service_account, user_login, workload_identity
from tests.support.rehearsal.google_redirect import request_to
from tests.support.rehearsal.server import Response


@pytest.fixture
def sign_in(open_bench, tmp_path, monkeypatch):
    """A bench whose default credentials are the file that `login` writes. Only a service account names a project."""

    def with_file(login=service_account, cloud="firebase", settings=None, **changes):
        if login is service_account:
            settings = {"project": None}
        bench = open_bench(cloud, settings=settings)
        del bench.environ["CLOUDSDK_AUTH_ACCESS_TOKEN"]
        (tmp_path / "credentials.json").write_text(login(bench.rehearsal, **changes))
        monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path / "credentials.json"))
        monkeypatch.setattr(GoogleCredentials, "_request", request_to(bench.rehearsal.url))
        return bench

    return with_file


def quota_projects(bench, *, storage):
    """Those named to Cloud Storage, or else to the other APIs. None stands for a request that named none."""
    requests = [request for request in bench.rehearsal.requests if request.route not in ("grant", "ci_token")]
    chosen = [request for request in requests if ("/storage/" in request.path) == storage]
    return {request.headers["X-Goog-User-Project"] for request in chosen}


def test_a_service_account_signs_in_once_and_names_the_project(sign_in):
    bench = sign_in()
    assert len(bench.run()) == 2
    (grant,) = bench.rehearsal.grants
    assert jwt.decode(grant["assertion"], verify=False)["scope"] == "https://www.googleapis.com/auth/cloud-platform"
    assert not [request for request in bench.rehearsal.requests if request.headers["X-Goog-User-Project"]]


def test_workload_identity_exchanges_the_ci_token_and_sends_its_quota_project(sign_in):
    bench = sign_in(workload_identity, quota_project_id="who-pays")
    bench.rehearsal.quota_projects = {"who-pays"}
    bench.run()
    assert bench.rehearsal.grants[0]["subject_token"] == CI_TOKEN
    assert quota_projects(bench, storage=False) == {"who-pays"}
    assert quota_projects(bench, storage=True) == {None}


@pytest.mark.parametrize("left_by_gcloud", [None, "another-project"])
@pytest.mark.parametrize("cloud", ["firebase", "device-run"])
def test_a_users_login_names_the_configured_project_but_never_to_storage(sign_in, cloud, left_by_gcloud):
    bench = sign_in(user_login, cloud, quota_project_id=left_by_gcloud)
    assert [(found.outcome, found.pending) for found in bench.run()] == [("passed", False)] * 2
    bench.cancel()
    assert quota_projects(bench, storage=False) == {PROJECT}
    assert quota_projects(bench, storage=True) == {None}


def test_a_quota_project_chosen_in_the_environment_is_kept(sign_in, monkeypatch):
    bench = sign_in(user_login)
    bench.environ["GOOGLE_CLOUD_QUOTA_PROJECT"] = "who-pays"
    monkeypatch.setenv("GOOGLE_CLOUD_QUOTA_PROJECT", "who-pays")
    bench.rehearsal.quota_projects = {"who-pays"}
    bench.run()
    assert quota_projects(bench, storage=False) == {"who-pays"}


def test_a_users_job_is_followed_in_a_shell_that_no_longer_names_the_project(sign_in):
    bench = sign_in(user_login, settings={"project": None})
    bench.environ["GOOGLE_CLOUD_PROJECT"] = PROJECT
    bench.start()
    del bench.environ["GOOGLE_CLOUD_PROJECT"]
    bench.new_process()
    bench.wait()
    assert [found.outcome for found in bench.collect()] == ["passed", "passed"]


def test_workload_identity_can_use_the_bucket_that_is_made_for_device_run(sign_in):
    bench = sign_in(workload_identity, "device-run")
    assert [(found.outcome, found.pending) for found in bench.run()] == [("passed", False)] * 2
    assert f"{PROJECT}-devicerun" in bench.rehearsal.uniform_buckets


@pytest.mark.parametrize("cloud", ["firebase", "device-run"])
def test_a_bucket_without_uniform_access_is_named_at_once(sign_in, cloud):
    bench = sign_in(workload_identity, cloud, settings={"bucket": "my-bucket"})
    with pytest.raises(Refused, match="gs://my-bucket --uniform-bucket-level-access"):
        bench.start()
    assert not bench.clock.sleeps and not bench.rehearsal.jobs


def test_a_token_about_to_expire_is_refreshed_while_polling(sign_in):
    bench = sign_in()
    bench.rehearsal.token_secs = 10
    bench.start()
    bench.wait()
    assert len({request.headers["Authorization"] for request in bench.rehearsal.calls("state")}) == 3


def test_a_revoked_token_is_replaced_after_a_401(sign_in):
    bench = sign_in()
    bench.start()
    bench.wait()
    bench.rehearsal.valid_tokens.clear()
    assert [execution.pending for execution in bench.collect()] == [False, False]
    assert len(bench.rehearsal.grants) == 2


def test_a_401_for_a_new_token_too_is_final(sign_in):
    bench = sign_in()
    bench.answer("catalogue", Response(401), forever=True)
    with pytest.raises(InfrastructureError, match="application-default login"):
        bench.farm.catalogue()
    assert len(bench.rehearsal.calls("catalogue")) == 2


def test_trouble_at_the_token_service_is_retried_on_our_clock(sign_in):
    bench = sign_in()
    bench.answer(
        "grant", Response(503), Response(mishap="reset"), Response(200, "<html>"), Response(200, "{}", {}, "cut")
    )
    assert bench.farm.catalogue()
    assert len(bench.clock.sleeps) == 4


def test_a_token_service_that_stays_down_is_not_tried_again_for_each_retry_of_the_request(sign_in):
    bench = sign_in()
    bench.answer("grant", Response(503), forever=True)
    with pytest.raises(InfrastructureError, match="no access token"):
        bench.farm.catalogue()
    assert len(bench.rehearsal.calls("grant")) == 6


def test_a_refused_grant_is_explained_without_the_assertion(sign_in):
    bench = sign_in()
    bench.rehearsal.intercept = lambda request, proceed: Response(
        400, {"error": "invalid_grant", "error_description": request.body.decode()}
    )
    with pytest.raises(InfrastructureError, match="invalid_grant") as raised:
        bench.farm.catalogue()
    assert "eyJ" not in str(raised.value)


def test_a_refused_bare_token_is_named_as_the_one_to_replace(open_bench):
    bench = open_bench("firebase")
    bench.environ["CLOUDSDK_AUTH_ACCESS_TOKEN"] = "expired"
    with pytest.raises(InfrastructureError, match="Set CLOUDSDK_AUTH_ACCESS_TOKEN to a fresh token"):
        bench.farm.catalogue()


def test_no_credentials_at_all_get_advice(open_bench, monkeypatch):
    monkeypatch.setattr("google.auth.compute_engine._metadata.is_on_gce", lambda request: False)
    bench = open_bench("firebase")
    del bench.environ["CLOUDSDK_AUTH_ACCESS_TOKEN"]
    with pytest.raises(InfrastructureError, match="application-default login"):
        bench.farm.catalogue()
    assert not bench.rehearsal.requests


@pytest.mark.parametrize("content", ["", "[]", '{"type": "other"}', '{"type": "service_account"}', None])
def test_a_damaged_credentials_file_gets_advice(sign_in, content):
    bench = sign_in(private_key="not-a-key-but-secret") if content is None else sign_in(lambda rehearsal: content)
    with pytest.raises(InfrastructureError, match="GOOGLE_APPLICATION_CREDENTIALS") as raised:
        bench.farm.catalogue()
    assert "but-secret" not in str(raised.value)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"project": None}, "project is not set"),
        ({"project": "My Project/1"}, "not the id"),
        ({"bucket": "gs://my-bucket/folder"}, "name alone"),
    ],
)
@pytest.mark.parametrize("cloud", ["firebase", "device-run"])
def test_bad_settings_are_found_before_the_build(open_bench, cloud, settings, words):
    bench = open_bench(cloud, settings=settings)
    with pytest.raises(UsageError, match=words):
        bench.farm.resolve(bench.device_set)


def test_a_403_names_the_roles(open_bench):
    bench = open_bench("device-run")
    bench.answer("catalogue", Response(403, {"error": {"message": "The API is disabled."}}))
    with pytest.raises(InfrastructureError, match=r"(?s)API is disabled.*roles/devicerun.admin"):
        bench.farm.catalogue()
