"""Uploads to Cloud Storage. A game loop has one APK, which keeps the order of requests fixed."""

from datetime import timedelta

import pytest

from dgcloud.errors import InfrastructureError, UsageError
from tests.support.rehearsal.server import Response


@pytest.fixture
def bench(open_bench):
    return open_bench("game-loop", settings={"bucket": "gs://my-bucket/"})


def ranges(bench):
    return [request.headers["Content-Range"] for request in bench.rehearsal.calls("put")]


def assert_arrived_whole(bench):
    assert bench.rehearsal.jobs[-1].app.stem == bench.job.apks.app.sha256


def test_an_apk_goes_up_in_one_piece_named_by_content_with_its_checksum(bench):
    bench.start()
    (begin,) = bench.rehearsal.calls("begin_upload")
    stored = bench.rehearsal.objects["my-bucket", f"dgcloud/apks/{bench.job.apks.app.sha256}.apk"]
    assert (begin.json["md5Hash"], begin.query["ifGenerationMatch"]) == (stored.md5, "0")
    assert ranges(bench) == ["bytes 0-799999/800000"]
    assert not bench.rehearsal.calls("initialize")


def test_a_308_is_no_redirect_and_its_range_is_trusted_over_what_was_sent(bench):
    bench.rehearsal.bytes_per_put = 2 * 262_144
    bench.start()
    assert ranges(bench) == ["bytes 0-799999/800000", "bytes 524288-799999/800000"]
    assert_arrived_whole(bench)


@pytest.mark.parametrize(("after", "resumed"), [(True, "bytes 524288-799999/800000"), (False, "bytes 0-799999/800000")])
def test_a_broken_upload_asks_what_was_stored_and_sends_only_the_rest(bench, after, resumed):
    bench.rehearsal.bytes_per_put = 2 * 262_144
    bench.answer("put", Response(503), after=after)
    bench.start()
    assert ranges(bench)[1:3] == ["bytes */800000", resumed]
    assert len(bench.rehearsal.calls("begin_upload")) == 1
    assert_arrived_whole(bench)


@pytest.mark.parametrize("status", [404, 410])
def test_an_expired_upload_begins_again(bench, status):
    bench.answer("put", Response(status))
    bench.start()
    assert len(bench.rehearsal.calls("begin_upload")) == 2
    assert_arrived_whole(bench)


def test_an_upload_that_makes_no_progress_ends(bench):
    bench.rehearsal.bytes_per_put = 0
    with pytest.raises(InfrastructureError, match="stopped taking"):
        bench.start()


def test_bytes_that_change_on_the_way_are_sent_again(bench):
    def intercept(request, proceed):
        if len(ranges(bench)) == 1 and request.route == "put":
            request.body = b"X" + request.body[1:]
        return proceed()

    bench.rehearsal.intercept = intercept
    bench.start()
    assert len(ranges(bench)) == 2
    assert_arrived_whole(bench)


@pytest.mark.parametrize("wrong", [{"md5Hash": "b3RoZXI="}, {"size": "1"}])
def test_no_job_starts_from_an_object_that_differs_from_what_was_sent(bench, wrong):
    for route in ("put", "object"):
        bench.edit(route, lambda stored: stored.update(wrong))
    with pytest.raises(InfrastructureError, match="another size or checksum"):
        bench.start()
    assert not bench.rehearsal.jobs


def test_the_same_object_stored_meanwhile_by_another_process_is_used(bench):
    bench.answer("put", Response(412), after=True)
    bench.start()
    assert len(bench.rehearsal.uploads) == 1


@pytest.mark.parametrize(("age_days", "md5", "uploads"), [(10, None, 1), (59, None, 2), (0, "b3RoZXI=", 2)])
def test_an_object_that_is_damaged_or_about_to_expire_is_replaced(bench, age_days, md5, uploads):
    bench.start()
    (stored,) = bench.rehearsal.objects.values()
    stored.created, stored.md5 = stored.created - timedelta(days=age_days), md5 or stored.md5
    bench.next_job()
    bench.start()
    assert len(bench.rehearsal.uploads) == uploads


def test_a_store_without_resumable_uploads_gets_a_simple_one(bench):
    bench.answer("begin_upload", Response(400))
    bench.start()
    assert [request.query["uploadType"] for request in bench.rehearsal.calls("begin_upload")] == ["resumable", "media"]
    assert_arrived_whole(bench)


def test_a_bucket_that_does_not_exist_is_a_usage_error(open_bench):
    with pytest.raises(UsageError, match="no bucket named absent"):
        open_bench("firebase", settings={"bucket": "absent"}).start()


def test_a_file_that_the_bucket_has_is_not_even_read(bench):
    bench.start()
    bench.job.apks.app.path.unlink()
    bench.next_job()
    bench.start()
    assert_arrived_whole(bench)


def test_a_damaged_memo_of_a_checksum_is_replaced(bench, tmp_path):
    bench.start()
    (memo,) = (tmp_path / "cache/md5").iterdir()
    checksum = memo.read_text()
    memo.write_text("b3RoZXI=")
    bench.next_job()
    bench.start()
    assert_arrived_whole(bench)
    assert memo.read_text() == checksum


def test_an_apk_that_has_changed_in_the_cache_is_not_stored_under_its_old_name(bench):
    bench.job.apks.app.path.write_bytes(b"TEST" * 200_000)
    with pytest.raises(InfrastructureError, match="has changed"):
        bench.start()
    assert not bench.rehearsal.uploads


def test_an_apk_that_has_left_the_cache_is_an_error_of_ours(bench):
    bench.job.apks.app.path.unlink()
    with pytest.raises(InfrastructureError, match="no longer there"):
        bench.start()
