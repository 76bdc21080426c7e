import json

import pytest

from dgcloud.cli.diagnosis import Diagnosis
from tests.support import models, needs
from tests.support.apk import keyrings


def diagnose(cli):
    done = cli("doctor", "--json")
    return done.returncode, {finding["check"]: finding for finding in json.loads(done.stdout)["findings"]}


def problems(findings):
    return {check for check, finding in findings.items() if finding["status"] == "problem"}


@pytest.fixture
def jdk_alone(monkeypatch):
    needs.programs("javac")
    monkeypatch.setattr("dgcloud.cli.diagnosis.gradle_on_path", lambda jdk, environ: None)


def test_a_jdk_is_enough(cli, empty_cache, jdk_alone, monkeypatch):
    monkeypatch.setenv("DGCLOUD_MAVEN_MIRROR", "http://ada:hunter2@127.0.0.1/maven")
    code, findings = diagnose(cli)
    assert (code, problems(findings)) == (0, set())
    assert "the first build fetches" in findings["gradle"]["detail"]
    assert findings["mirror"]["detail"] == "http://***@127.0.0.1/maven"
    assert cli("doctor").stdout.endswith("No problems.\n")


def test_every_problem_is_listed_with_its_remedy(cli, project, bare_machine, use_keyring, monkeypatch):
    use_keyring(keyrings.Locked())
    (project / "dgcloud.toml").write_text(
        '[devices.usb]\nfarm = "adb"\n[devices.cloud]\nfarm = "browserstack"\ndevices = ["Google Pixel 8-14.0"]\n'
    )
    monkeypatch.setenv("DGCLOUD_CACHE", str(project / "dgcloud.toml/cache"))
    code, findings = diagnose(cli)
    assert (code, problems(findings)) == (3, {"jdk", "cache", "key", "adb", "browserstack"})
    assert all(findings[check]["remedy"] for check in problems(findings))


@pytest.mark.parametrize(
    ("text", "message"), [("[timing]\nnum_run = 5", "num_runs"), ('[runtimes.onnx]\naar = "gone.aar"', "gone.aar")]
)
def test_a_bad_configuration_exits_2(cli, project, jdk_alone, text, message):
    (project / "dgcloud.toml").write_text(text)
    code, findings = diagnose(cli)
    assert (code, problems(findings)) == (2, {"config"})
    assert message in str(findings["config"])


@pytest.mark.parametrize(
    ("variable", "sdk"), [("ANDROID_HOME", "."), ("ANDROID_SDK_ROOT", "."), ("HOME", "Android/Sdk")]
)
def test_adb_is_found_wherever_the_farm_would_find_it(cli, project, bare_machine, monkeypatch, variable, sdk):
    adb = project / sdk / "platform-tools/adb"
    adb.parent.mkdir(parents=True)
    adb.touch(mode=0o755)
    monkeypatch.delenv("USERPROFILE")
    monkeypatch.setenv(variable, str(project))
    finding = diagnose(cli)[1]["adb"]
    assert (finding["status"], finding["detail"]) == ("ok", str(adb))


@pytest.mark.parametrize("config", ['[[models]]\nfile = "m.tflite"\n[[models]]\nfile = "unbuilt.pt"', None])
def test_a_runtime_that_a_model_here_needs_is_a_problem(cli, project, empty_cache, jdk_alone, monkeypatch, config):
    monkeypatch.setattr("dgcloud.cli.diagnosis.is_installed", lambda runtime: runtime == "onnx")
    models.tflite_model(project / "m.tflite")
    if config:
        (project / "dgcloud.toml").write_text(config)
    code, findings = diagnose(cli)
    assert code != 0 and problems(findings) == {"litert"}
    assert "m.tflite needs it" in findings["litert"]["detail"] and "ai-edge-litert" in findings["litert"]["remedy"]


@pytest.mark.parametrize(
    ("farm", "vendor", "switch", "named"),
    [
        ("aws", "aws", "AWS_EC2_METADATA_DISABLED", "AWS_PROFILE"),
        ("firebase", "google", "NO_GCE_CHECK", "GOOGLE_APPLICATION_CREDENTIALS"),
    ],
)
def test_no_credentials_is_a_problem_unless_the_machine_may_have_its_own(project, farm, vendor, switch, named):
    def status(**variables):
        nowhere = dict.fromkeys(("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "CLOUDSDK_CONFIG"), "none")
        observations = Diagnosis(None, project, nowhere | variables).observations()
        return next(each.status for each in observations if each.check == vendor)

    assert status(**{switch: "true"}) == "note"
    (project / "dgcloud.toml").write_text(f'[devices.set]\nfarm = "{farm}"\ndevices = ["phone:14"]')
    assert [status(), status(**{switch: "true"}), status(**{named: "gone"})] == ["note", "problem", "problem"]
