"""Files by address: what is fetched, what is refused, and what the cache may serve."""

import hashlib
import io
import json
import os
import shutil
import tarfile
import tomllib
import zipfile

import numpy as np
import pytest

from dgcloud.errors import UsageError
from dgcloud.suite.addresses.address import fetched_folder
from dgcloud.suite.config.reading import load_config
from dgcloud.suite.fingerprint import fingerprint
from dgcloud.suite.loading import load_suite
from dgcloud.suite.models.inspection import files_of
from dgcloud.suite.request import SuiteRequest
from tests.support.language import decoders, gguf_models
from tests.support.language.tokenisers import write_tokeniser
from tests.support.models import onnx_identity, onnx_model
from tests.support.rehearsal.server import Response

HASH = "ab" * 32
SIGNATURE = "c2VjcmV0//c2lnbmF0dXJl"
QUICK = ("--num-runs", "3", "--min-secs", "0")


def loaded(project, *models, **options):
    return load_suite(SuiteRequest(cwd=project, models=models, **options)).models


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


def npy(array):
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


def zipped(members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def put_folder(site, folder, prefix):
    for file in folder.iterdir():
        site.put(f"{prefix}/{file.name}", file.read_bytes())


def test_a_model_is_fetched_once_with_progress_and_measured(site, configure, cli):
    sha256 = site.put_model("v1/net.onnx")
    configure(site.keys("v1/net.onnx"))
    done = cli("submit", "--json", *QUICK)
    assert done.returncode == 0, done.stderr
    assert f"Fetching {site.url}/v1/net.onnx" in done.stderr
    assert json.loads(done.stdout)["results"][0]["model"] == "net" and sha256 in done.stdout
    assert cli("accept", "-m", "First").returncode == 0
    assert len(site.requests) == 1


def test_a_file_has_one_fingerprint_wherever_it_is_kept(site, configure, project):
    site.put("net.onnx", onnx_model(project / "net.onnx").read_bytes())
    np.save(project / "y.npy", np.ones((1, 16), np.float32))
    sha256 = site.put("y.npy", (project / "y.npy").read_bytes())
    configure('file = "net.onnx"\noutputs.y.file = "y.npy"')
    local = fingerprint(*loaded(project))
    configure(f'{site.keys("net.onnx")}outputs.y = {{ file = "{site.url}/y.npy", sha256 = "{sha256.upper()}" }}')
    assert fingerprint(*loaded(project)) == local


def test_a_new_address_with_the_old_hash_does_not_pass_as_the_old_model(site, configure, cli):
    old, new = site.put_model("v1.onnx"), site.put_model("v2.onnx", seed=1)
    site.replies["get"] = lambda request: site.replies[f"v{request.query['token']}.onnx"]
    for first, second in (("v1.onnx", "v2.onnx"), ("get?token=1", "get?token=2")):
        configure(f'file = "{site.url}/{first}"\nsha256 = "{old}"')
        assert cli("accept", "-m", "Warm").returncode == 0
        configure(f'file = "{site.url}/{second}"\nsha256 = "{old}"')
        done = cli("submit")
        assert done.returncode == 2
        assert "dgcloud.toml, line 2: models[0].file" in done.stderr and f"{new}, and not {old}" in done.stderr
    assert not (fetched_folder() / "contents" / new).exists()


def test_a_new_signature_needs_no_new_download(site, project):
    sha256 = site.put_model("net.onnx")
    for signature in ("one", "two"):
        loaded(project, f"{site.url}/net.onnx?X-Amz-Date={signature}&X-Amz-Signature={signature}#sha256={sha256}")
    assert len(site.requests) == 1


def test_a_damaged_cache_is_mended(site, configure, project):
    sha256 = site.put_model("net.onnx")
    site.put("data.zip", zipped({f"data/{n}.npy": npy(np.ones((1, 16), np.float32)) for n in range(3)}))
    configure(f'{site.keys("net.onnx")}dataset.inputs.x.file = "{site.address("data.zip")}"')
    (model,) = loaded(project)
    samples = model.table.dataset.inputs["x"].file
    model.table.file.write_bytes(onnx_model(project / "other.onnx", seed=1).read_bytes())
    (samples / "0.npy").rename(samples / "9.npy")
    loaded(project)
    assert hashlib.sha256(model.table.file.read_bytes()).hexdigest() == sha256
    assert names_in(samples) == ["0.npy", "1.npy", "2.npy"]


def test_what_no_run_has_used_for_a_month_is_removed(site, project):
    hashes = [site.put_model(f"{n}.onnx", seed=n) for n in range(3)]
    loaded(project, site.address("0.onnx"), site.address("1.onnx"))
    for path in fetched_folder().rglob("*"):
        os.utime(path, (1, 1))
    loaded(project, site.address("1.onnx"), site.address("2.onnx"))
    assert set(names_in(fetched_folder() / "contents")) == set(hashes[1:])


def test_only_the_chosen_models_and_baselines_are_fetched(site, configure, project):
    site.put_model("net.onnx")
    gone = f"{site.url}/gone.onnx#sha256={HASH}"
    configure(f'{site.keys("net.onnx")}baseline = "{gone}"\n[[models]]\nfile = "{gone}"')
    assert [model.name for model in loaded(project, "net", aa=True)] == ["net"]
    with pytest.raises(UsageError, match=r"models\[0\]\.baseline: .*gone\.onnx cannot be fetched"):
        loaded(project, "net")


@pytest.mark.parametrize(
    ("reply", "code", "advice"),
    [
        (Response(404), 2, "Correct the address"),
        (Response(403, f"No: {SIGNATURE}"), 3, "Sign the address again"),
        (Response(503), 3, "try again later"),
        (Response(body=b"x" * 100, mishap="cut"), 3, "Check the address, the network"),
        (Response(body=b"<html>Sign in</html>"), 2, "dgcloud hash ADDRESS"),
        (Response(302, headers={"Location": f"/net.onnx?sig={SIGNATURE}"}), 3, "redirected more than"),
        (Response(302, headers={"Location": f"file:///net.onnx?sig={SIGNATURE}"}), 2, "https://"),
    ],
)
def test_a_failure_has_its_code_and_remedy_and_leaves_no_run_or_secret(site, cli, project, reply, code, advice):
    site.replies["net.onnx"] = reply
    done = cli("submit", f"{site.url}/net.onnx?sig={SIGNATURE}#sha256={HASH}", "--verbose")
    assert (done.returncode, advice in done.stderr) == (code, True), done.stderr
    assert "c2lnbmF0dXJl" not in done.stdout + done.stderr
    assert not (project / ".dgcloud/runs").exists() and not names_in(fetched_folder() / "contents")


def test_a_download_that_breaks_off_is_tried_again(site, project):
    site.put_model("net.onnx")
    address, whole = site.address("net.onnx"), site.replies["net.onnx"]
    replies = [whole, Response(body=whole.body, mishap="cut")]
    site.replies["net.onnx"] = lambda request: replies.pop()
    assert loaded(project, address)[0].table.file.read_bytes() == whole.body


def test_a_signed_address_reaches_the_server_whole_and_is_kept_nowhere(site, cli, project, cache):
    folder = "t0kenT0kenT0kenT0ken"
    new, old = site.put_model(f"{folder}/net.onnx"), site.put_model(f"{folder}/old.onnx", seed=1)
    model, baseline = (
        f"{site.url}/{folder}/{name}.onnx?sig={SIGNATURE}#sha256={sha256}"
        for name, sha256 in (("net", new), ("old", old))
    )
    done = cli("submit", model, "--baseline", baseline, "--gate", "--verbose", *QUICK)
    assert done.returncode in (0, 1, 5) and "old.onnx" in done.stdout + done.stderr, done.stderr
    assert [request.target.partition("?")[2] for request in site.requests] == [f"sig={SIGNATURE}"] * 2
    others = [cli("accept", model, "-m", "Meant"), cli("init", model, "--force"), cli("submit", "--config", model)]
    others += [cli(command, model, "--json") for command in ("extract", "gate", "report")]
    assert [each.returncode for each in others] == [0, 2, 2, 2, 2, 2]
    files = [path for top in (project, cache) for path in top.rglob("*") if path.is_file()]
    texts = [*(each.stdout + each.stderr for each in (done, *others)), *map(str, files)]
    texts += [path.read_bytes().decode("latin-1") for path in files]
    assert not [text for text in texts if "c2lnbmF0dXJl" in text]
    assert not [text for text in (texts[0], *texts[len(others) + 1 :]) if folder in text]


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ('file = "hf://org/repo/net.onnx"', "`dgcloud hash hf://org/repo/net.onnx`"),
        ('file = "https://h.test/net.onnx?sig=SECRET"', "`dgcloud hash ADDRESS`"),
        ('file = "s3://team/net.onnx"\nsha256 = "abc"', "64 hexadecimal digits"),
        (f'file = "gs://team/net.onnx#sha256={HASH}"\nsha256 = "{HASH}"', "twice"),
        (f'file = "net.onnx"\nsha256 = "{HASH}"', "only for a `file` that is an address"),
        (f'file = "net.onnx"\nbaseline_sha256 = "{HASH}"', "ADDRESS#sha256=HASH"),
        ('file = "net.onnx"\ndataset.labels = "s3://team/labels.txt"', "#sha256="),
        ('file = "https://me:SECRET@h.test/net.onnx"', "no user name or password"),
        ('file = "ftp://h.test/net.onnx?SECRET"', "hf://OWNER/REPO/PATH"),
        ('file = "hf://org/repo"', "not one file"),
        ('file = "net.onnx"\ndataset.inputs.x.file = "s3://team/photos/*.jpg"', ".zip"),
        ('file = "https://h.test/a/%2e%2e/net.onnx"', "`..`"),
        (f'file = "hf://org/repo/net.onnx#sha256={HASH}"\ncompanions."../x" = "{HASH}"', "from the model's folder"),
        (f'file = "s3://team/a.zip#sha256={HASH}&path=../net.onnx"', "from the archive's top"),
        (f'file = "net.onnx"\n[runtimes."llama.cpp"]\nhost = "https://h.test/a.zip#sha256={HASH}"', "cannot be an"),
    ],
)
def test_a_mistake_is_explained_without_a_request(configure, project, keys, words):
    configure(keys)
    with pytest.raises(UsageError, match=r"dgcloud\.toml, line \d") as raised:
        load_config(None, project)
    assert words in str(raised.value) and "SECRET" not in str(raised.value)


def test_a_path_into_the_cache_is_refused(site, configure, project):
    site.put_model("net.onnx")
    configure(f'file = "{loaded(project, site.address("net.onnx"))[0].table.file.as_posix()}"')
    with pytest.raises(UsageError, match="Name it by its address"):
        loaded(project)


def test_versions_at_one_address_or_of_one_name_stay_apart_on_the_command_line(site, project):
    hashes = [site.put_model(f"v{n}/net.onnx", seed=n) for n in range(3)]
    site.replies["net.onnx"] = lambda request: site.replies[f"v{request.query['v']}/net.onnx"]
    by_folder = loaded(project, *(site.address(f"v{n}/net.onnx") for n in range(3)))
    assert [model.name for model in by_folder] == ["v0/net.onnx", "v1/net.onnx", "v2/net.onnx"]
    by_query = loaded(project, *(f"{site.url}/net.onnx?v={n}#sha256={hashes[n]}" for n in range(3)))
    assert len({model.name for model in by_query}) == 3


@pytest.mark.parametrize("kind", ["external data", "split", "tokeniser"])
def test_hash_prints_all_that_a_model_needs(site, configure, cli, project, kind):
    folder = site.folder / "onnx"
    folder.mkdir()
    if kind == "external data":
        name, wanted = onnx_model(folder / "net.onnx", external="net.onnx_data").name, ["net.onnx_data"]
    elif kind == "split":
        gguf_models.llama(folder / "net.gguf", split_max_tensors=8)
        name, *wanted = names_in(folder)
    else:
        decoders.genai_decoder(folder / "net.onnx")
        write_tokeniser(site.folder)
        site.put("tokenizer.json", (site.folder / "tokenizer.json").read_bytes())
        site.replies["onnx/config.json"] = Response(body="<html>Any path has this page.</html>")
        name, wanted = "net.onnx", ["genai_config.json", "../tokenizer.json"]
    put_folder(site, folder, "onnx")
    more = 'generate.prompt = "a"' if kind == "tokeniser" else ""
    configure(f'file = "{(folder / name).as_posix()}"\n{more}')
    local = fingerprint(*loaded(project))

    printed = cli("hash", f"{site.url}/onnx/{name}").stdout
    assert list(tomllib.loads(printed)["companions"]) == wanted != []
    site.requests.clear()
    for keys in (f'/{name}"\n{printed}', f'/{name}{printed.splitlines()[-1]}"\n'):
        configure(f'file = "{site.url}/onnx{keys}{more}')
        assert fingerprint(*loaded(project)) == local
    assert not site.requests


def test_init_writes_the_address_with_its_hashes(site, cli, project):
    sha256 = site.put_model("net.onnx", external="weights")
    weights = site.put("weights", (site.folder / "weights").read_bytes())
    decoders.encoder_and_decoder(site.folder / "speech")
    put_folder(site, site.folder / "speech", "speech")
    decoder, encoder = names_in(site.folder / "speech")
    done = cli("init", f"{site.url}/net.onnx", f"{site.url}/speech/{decoder}")
    assert done.returncode == 0 and "does not run" not in done.stderr, done.stderr
    net, speech = tomllib.loads((project / "dgcloud.toml").read_text())["models"]
    assert (net["file"], net["sha256"], net["companions"]) == (f"{site.url}/net.onnx", sha256, {"weights": weights})
    assert speech["generate"]["encoder"] == site.address(f"speech/{encoder}")


def test_a_companion_that_is_not_listed_says_how_to_list_it(site, project):
    site.put_model("net.onnx", external="weights")
    with pytest.raises(UsageError, match=r"net\.onnx: its external data file weights does not exist.\n.*`companions`"):
        files_of(*loaded(project, site.address("net.onnx")))


def test_a_baseline_decoder_never_takes_the_candidates_encoder(site, configure, cli):
    decoders.encoder_and_decoder(site.folder / "speech")
    for version in ("new", "old"):
        put_folder(site, site.folder / "speech", version)
    decoder, encoder = names_in(site.folder / "speech")
    keys = f'generate.encoder = "{site.address(f"new/{encoder}")}"\nbaseline = "{site.address(f"old/{decoder}")}"'
    configure(site.keys(f"new/{decoder}") + keys)
    done = cli("submit", "--dry-run")
    assert done.returncode == 2 and f"&{encoder}=HASH" in done.stderr, done.stderr


def test_a_data_set_and_its_labels_are_scored(site, configure, cli, project):
    onnx_identity(project / "net.onnx", "float32", [1, 3])
    samples = {f"set/{n}.npy": npy(np.eye(3, dtype=np.float32)[[n % 3]]) for n in range(4)}
    site.put("all.zip", zipped(samples | {"set/labels.txt": "0\n1\n2\n2\n", "__MACOSX/set/._0.npy": "x"}))
    labels = f"{site.address('all.zip')}&path=set/labels.txt"
    configure(f'file = "net.onnx"\ndataset = {{ inputs.x.file = "{site.address("all.zip")}", labels = "{labels}" }}')
    done = cli("submit", "--json", *QUICK)
    assert json.loads(done.stdout)["results"][0]["accuracy"]["metrics"]["top_1"] == 0.75, done.stderr
    assert len(site.requests) == 1


@pytest.mark.parametrize("member", ["../out.npy", "/out.npy", "link", "twice", "damaged"])
def test_an_archive_gives_only_its_own_ordinary_files(site, project, cache, member):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as archive:
        entry = tarfile.TarInfo(member)
        if member == "link":
            entry.type, entry.linkname = tarfile.SYMTYPE, str(project)
        for _ in range(1 + (member == "twice")):
            archive.addfile(entry, io.BytesIO())
    site.put("a.tar.gz", buffer.getvalue()[: 20 if member == "damaged" else None])
    with pytest.raises(UsageError, match="Pack the files again"):
        loaded(project, f"{site.address('a.tar.gz')}&path=net.onnx")
    assert not list(cache.rglob("out.npy"))


@pytest.mark.parametrize("kind", ["gcs", pytest.param("s3", marks=pytest.mark.long)])
def test_a_bucket_gives_a_model_or_says_what_is_wrong(kind, request, configure, cli, project):
    bucket = request.getfixturevalue(kind)
    content = onnx_model(project / "made.onnx").read_bytes()
    bucket.put("models/a net.onnx", content)
    address, sha256 = f"{bucket.url}/models/a net.onnx", hashlib.sha256(content).hexdigest()
    bucket.sign_in_as("reader")
    assert json.loads(cli("hash", address, "--json").stdout)["sha256"] == sha256
    shutil.rmtree(fetched_folder())
    assert cli("submit", f"{address}x#sha256={sha256}").returncode == 2
    assert cli("submit", f"{address}#sha256={HASH}").returncode == 2
    configure(f'file = "{address}"\nsha256 = "{sha256}"')
    bucket.sign_in_as("stranger")
    done = cli("submit", "--verbose")
    assert done.returncode == 3 and "credentials" in done.stderr and "stranger-secret" not in done.stderr
    bucket.sign_in_as("reader")
    assert loaded(project)[0].table.file.read_bytes() == content
