"""One contract for S3 and Cloud Storage."""

import logging
import sys

import pytest

from dgcloud.buckets import Address, NoSuchObject, Unreachable, open_bucket
from dgcloud.errors import DgcloudError, InfrastructureError, UsageError
from tests.support.rehearsal.buckets import CLOSED_PORT

OPERATIONS = {
    "keys": lambda opened: opened.keys("a/"),
    "size": lambda opened: opened.size_bytes("a/1"),
    "download": lambda opened: opened.download("a/1", len),
    "add": lambda opened: opened.add("a/1", b"one"),
}


def opened_at(url):
    return open_bucket(Address.parse(url))


def failures_of(url):
    opened = opened_at(url)
    for operation in OPERATIONS.values():
        with pytest.raises(DgcloudError) as caught:
            operation(opened)
        assert caught.value.remedy
        assert "-secret" not in str(caught.value)
        yield caught.value


def test_objects_are_added_listed_and_read(bucket, caplog):
    caplog.set_level(logging.DEBUG)
    opened = opened_at(bucket.url)
    large = bytes(range(256)) * 5000
    for key, content in [("a/2 é+", large), ("a/1", b"one"), ("a/1", b"one"), ("b/1", b"b")]:
        opened.add(key, content)
    assert opened.keys("a/") == ["a/1", "a/2 é+"]
    assert opened.keys("a/", after="a/1") == ["a/2 é+"]
    assert opened.keys("c/") == []
    pieces = []
    opened.download("a/2 é+", pieces.append)
    assert b"".join(pieces) == large
    assert (opened.size_bytes("a/2 é+"), opened.size_bytes("b/1")) == (len(large), 1)
    assert "writer-" not in caplog.text


def test_a_sinks_own_error_comes_through(bucket):
    def full_disk(piece):
        raise OSError(28, "No space left on device")

    bucket.put("a/1", b"one")
    with pytest.raises(OSError, match="No space"):
        opened_at(bucket.url).download("a/1", full_disk)


def test_a_missing_object_and_a_missing_bucket_are_told_apart(bucket):
    for name in ("size", "download"):
        with pytest.raises(NoSuchObject, match=f"nothing at {bucket.url}/a/1"):
            OPERATIONS[name](opened_at(bucket.url))
    bucket.sign_in_as("reader")  # SeaweedFS would make the bucket for an administrator.
    for name in ("keys", "size", "download"):
        with pytest.raises(UsageError, match=f"no bucket {bucket.url}-typo"):
            OPERATIONS[name](opened_at(f"{bucket.url}-typo"))


@pytest.mark.parametrize(("who", "words"), [("stranger", "refused"), (None, "No credentials")])
def test_a_refusal_is_no_outage(bucket, who, words):
    bucket.sign_in_as(who)
    for error in failures_of(bucket.url):
        assert type(error) is InfrastructureError
        assert words in error.cause


def test_an_outage_is_told_from_a_refusal(bucket, monkeypatch):
    monkeypatch.setenv(bucket.endpoint_variable, CLOSED_PORT)
    assert {type(error) for error in failures_of(bucket.url)} == {Unreachable}


def test_a_key_in_place_of_its_path_is_not_shown(gcs, monkeypatch):
    gcs.sign_in_as(None)
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", '{"private_key": "very-secret"}')
    with pytest.raises(InfrastructureError, match="names no usable file") as caught:
        opened_at(gcs.url)
    assert "very-secret" not in str(caught.value)


@pytest.mark.parametrize(
    ("scheme", "module", "extra"), [("s3", "botocore.session", "s3"), ("gs", "google.cloud.storage", "gcs")]
)
def test_a_missing_library_names_its_extra(monkeypatch, scheme, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(InfrastructureError, match=f"extra `{extra}`"):
        opened_at(f"{scheme}://team")


@pytest.mark.parametrize(
    "text", ["s3://", "s3://Team/a", "s3://key:hunter22@team/a", "gs://team/../b", "gs://team/a\n"]
)
def test_a_bad_address_is_refused(text):
    with pytest.raises(UsageError, match="not an address") as caught:
        Address.parse(text)
    assert "hunter22" not in str(caught.value)
