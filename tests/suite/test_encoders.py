"""A decoder that is named only as a file runs its own encoder."""

import hashlib
import shutil

import pytest

from dgcloud import api
from dgcloud.errors import UsageError
from dgcloud.suite.comparing import as_comparison
from dgcloud.suite.loading import load_suite
from dgcloud.suite.request import SuiteRequest
from tests.support import models, needs
from tests.support.language import decoders

DECODER, ENCODER = "decoder_model_merged.onnx", "encoder_model.onnx"
TOML = f'[[models]]\nfile = "new/{DECODER}"\ngenerate = {{ encoder = "new/{ENCODER}", prompt = [1], new_tokens = 2 }}'


@pytest.fixture(autouse=True)
def two_versions(project):
    (project / "dgcloud.toml").write_text(TOML)
    for folder in ("new", "release"):
        decoders.encoder_and_decoder(project / folder)
    features = ("float32", [1, 3, decoders.WIDTH])
    negating = [("Neg", ["features"], ["last_hidden_state"])]
    models.onnx_graph(project / "release" / ENCODER, negating, {"features": features}, {"last_hidden_state": features})


@pytest.fixture(params=["baseline", "compare"])
def encoder_for(request, project, plan):
    """Gives the content of the encoder that another decoder runs."""

    def as_baseline(decoder):
        made = plan(baseline=decoder, for_phones=False)
        (blob,) = made.baseline.workload.file.companions.values()
        return made.bundle.blobs.path(blob).read_bytes()

    def as_side(decoder):
        suite = load_suite(SuiteRequest(cwd=project, models=[f"new/{DECODER}", decoder]))
        return as_comparison(suite, []).models[1].table.encoder.read_bytes()

    return as_baseline if request.param == "baseline" else as_side


def test_it_is_the_one_beside_it(project, encoder_for):
    assert encoder_for(f"release/{DECODER}") == (project / "release" / ENCODER).read_bytes()


def test_in_one_folder_it_is_the_one_with_the_same_ending(project, encoder_for):
    for name in (DECODER, ENCODER):
        shutil.copy(project / "release" / name, project / "new" / name.replace(".onnx", "_int8.onnx"))
    assert encoder_for("new/decoder_model_merged_int8.onnx") == (project / "release" / ENCODER).read_bytes()


def test_a_missing_one_is_not_replaced_unless_a_link_says_so(project, encoder_for):
    (project / "release" / ENCODER).unlink()
    with pytest.raises(UsageError, match=f"release/{ENCODER} does not exist"):
        encoder_for(f"release/{DECODER}")
    (project / "release" / ENCODER).symlink_to(project / "new" / ENCODER)
    assert encoder_for(f"release/{DECODER}") == (project / "new" / ENCODER).read_bytes()


def test_a_choice_of_two_is_refused(project, encoder_for):
    shutil.copy(project / "release" / DECODER, project / "new/old.onnx")
    shutil.copy(project / "release" / ENCODER, project / "new/previous.onnx")
    with pytest.raises(UsageError, match=f"could be new/{ENCODER} or new/previous.onnx"):
        encoder_for("new/old.onnx")


def test_the_only_one_in_the_folder_is_shared_with_a_notice(project, plan):
    shutil.copy(project / "release" / DECODER, project / "new/old.onnx")
    made = plan(baseline="new/old.onnx")
    (blob,) = made.baseline.workload.file.companions.values()
    assert blob.sha256 == hashlib.sha256((project / "new" / ENCODER).read_bytes()).hexdigest()
    assert f"both run new/{ENCODER}" in made.notices


def test_another_encoder_behind_the_same_decoder_shows_in_the_outputs(project):
    shutil.copytree(needs.shared("corpus/reports/encoder-baseline"), project / "asr", copy_function=shutil.copyfile)
    (result,) = api.submit(config=project / "asr/dgcloud.toml").results
    assert result.baseline.revision == f"asr/release/{DECODER}"
    assert result.agreement.snr_db < 10
