"""One contract for a shared history in a folder, S3 and Cloud Storage."""

import json
import os

import pytest

from dgcloud.buckets import Unreachable
from dgcloud.progress import Progress
from dgcloud.schema.results import Results
from dgcloud.store.runs import Store
from dgcloud.store.shared import cache as cache_module
from dgcloud.store.shared import log as log_module
from dgcloud.store.shared.cache import SharedCache
from dgcloud.store.shared.log import SharedLog, SharedRun, digest_of


def run_id(number, year=2027):
    return f"{year}0101-000000-{number:09x}"


def content_of(name, **fields):
    return json.dumps({"run_id": name, "complete": True, "results": []} | fields).encode()


def plant(shared, number, name, content=None):
    content = content or content_of(name)
    key = f"runs/{SharedRun(number, name, digest_of(content)).name}"
    shared.put(key, content)
    return key


def append(shared, name, **fields):
    log = SharedLog(shared.url, [])
    log.refresh()
    log.append(name, content_of(name, **fields))


@pytest.fixture
def reader(tmp_path):
    return Store.at(tmp_path)


def pull(reader, shared, **options):
    with SharedCache.opened(reader, shared.url) as cache:
        cache.pull(Progress(), **options)
        return " ".join(cache.notes())


@pytest.fixture
def short_overlap(monkeypatch):
    monkeypatch.setattr(log_module, "OVERLAP", 4)


def test_the_names_are_those_that_earlier_releases_wrote(shared_folder):
    append(shared_folder, "20270101-000000-00a")
    assert list(shared_folder.contents()) == ["runs/0000000001_20270101-000000-00a_1826b63655d49888.json"]


def test_a_warm_reader_finds_late_runs_wrong_clocks_and_later_versions(any_store, reader, short_overlap):
    names = [run_id(number) for number in range(8)] + [run_id(0, year=2099)]
    for number, name in enumerate(names, 1):
        plant(any_store, number, name)
    pull(reader, any_store)
    append(any_store, run_id(0, year=1999))
    append(any_store, names[0], warnings=["resumed"])
    append(any_store, names[0], warnings=["resumed"])
    pull(reader, any_store)
    assert reader.run_ids() == [run_id(0, year=1999), *names]
    assert reader.load(names[0]).warnings == ["resumed"]
    assert len(any_store.contents()) == 11


@pytest.mark.parametrize("overtaken_by", [0, 1, 3, 9])
def test_a_writer_that_stalls_is_still_found(any_store, reader, short_overlap, overtaken_by):
    plant(any_store, 1, run_id(1))
    slow = SharedLog(any_store.url, [])
    slow.refresh()
    for number in range(2, 2 + overtaken_by):
        plant(any_store, number, run_id(number))
    pull(reader, any_store)
    slow.append(run_id(0), content_of(run_id(0)))
    pull(reader, any_store)
    assert reader.run_ids() == [run_id(number) for number in range(2 + overtaken_by)]


def test_deleted_runs_leave_the_cache(any_store, reader, short_overlap):
    keys = [plant(any_store, number, run_id(number)) for number in range(1, 10)]
    pull(reader, any_store)
    any_store.delete(keys[0])
    any_store.delete(keys[7])
    pull(reader, any_store)
    assert run_id(8) not in reader.run_ids()
    pull(reader, any_store, whole=True)
    assert len(reader.run_ids()) == 7

    for key in any_store.contents():
        any_store.delete(key)
    with pytest.raises(Unreachable, match="is now empty"):
        pull(reader, any_store)
    assert len(reader.run_ids()) == 7
    append(any_store, run_id(20))
    pull(reader, any_store)
    assert reader.run_ids() == [run_id(20)]


def test_nothing_in_the_store_chooses_a_path_or_fills_the_disk(any_store, reader, monkeypatch):
    monkeypatch.setattr(cache_module, "MAX_STORED_BYTES", 1000)
    plant(any_store, 1, run_id(1))
    for name in ("notes.txt", f"0000000002_.._{'0' * 16}.json", f"deeper/0000000002_{run_id(2)}_{'0' * 16}.json"):
        any_store.put(f"runs/{name}", b"{}")
    bad_fields = [
        {"run_id": "../../elsewhere"},
        {"git_commit": "--output=x"},
        {"selection": {"config": "../secret.toml"}},
        {"selection": {"config": "/etc/secret.toml"}},
        {"selection": {"config": "C:secret.toml"}},
        {"selection": {"follows": "z"}},
        {"warnings": ["x" * 1000]},
    ]
    contents = [b"[" * 900, b"\xff", *(content_of(run_id(3), **fields) for fields in bad_fields)]
    for number, content in enumerate(contents, 3):
        plant(any_store, number, run_id(3), content)
    cut = plant(any_store, 20, run_id(1), content_of(run_id(1), warnings=["later"]))
    any_store.put(cut, b'{"run_id')

    assert "Left out of the shared history" in pull(reader, any_store)
    files = {path.relative_to(reader.root).as_posix() for path in reader.root.parent.rglob("*") if path.is_file()}
    assert files - {"shared/.lock"} == {"shared/state.json", f"shared/runs/{run_id(1)}/results.json"}
    assert reader.run_ids() == [run_id(1)]
    assert reader.load(run_id(1)).warnings == []

    any_store.put(cut, content_of(run_id(1), warnings=["later"]))
    pull(reader, any_store)
    assert reader.load(run_id(1)).warnings == ["later"]


def test_the_last_number_stops_no_writer(shared_folder, reader):
    plant(shared_folder, 10**10 - 1, run_id(1))
    append(shared_folder, run_id(2))
    pull(reader, shared_folder)
    assert reader.run_ids() == [run_id(1), run_id(2)]


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs pipes and links")
def test_a_link_or_a_pipe_in_a_folder_is_not_opened(shared_folder, reader, tmp_path):
    link, pipe = (shared_folder.path / plant(shared_folder, number, run_id(number)) for number in (1, 2))
    link.symlink_to(link.rename(tmp_path / "elsewhere"))
    pipe.unlink()
    os.mkfifo(pipe)
    pull(reader, shared_folder)
    assert reader.run_ids() == []


def test_a_cache_heals_and_never_mixes_two_stores(shared_folder, gcs, reader):
    append(shared_folder, run_id(1))
    append(gcs, run_id(2))
    pull(reader, shared_folder)
    (reader.folder(run_id(1)) / "results.json").unlink()
    pull(reader, shared_folder)
    (reader.shared_folder / "state.json").write_text("{")
    pull(reader, shared_folder)
    assert reader.load(run_id(1)).complete
    reader.save(Results(run_id=run_id(3), complete=True, results=[]))
    pull(reader, gcs)
    assert reader.run_ids() == [run_id(2), run_id(3)]


def test_a_listing_of_many_pages_is_read_whole(gcs, reader):
    gcs.page_size = 3
    for number in range(1, 11):
        plant(gcs, number, run_id(number))
    pull(reader, gcs)
    assert len(reader.run_ids()) == 10
