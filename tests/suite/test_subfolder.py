"""A command that is run below the project's folder is sent there, and is not told to write a second configuration."""

import pytest

from tests.support import models


@pytest.mark.parametrize(
    "command",
    [("submit",), ("submit", "net.onnx", "--devices", "pixel-set"), ("accept", "net", "--reason", "Meant")],
    ids=["no model", "a device set", "a model's name"],
)
def test_the_remedy_names_the_folder_of_the_configuration(project, cli, monkeypatch, command):
    (project / "models/new").mkdir(parents=True)
    models.onnx_model(project / "models/new/net.onnx")
    monkeypatch.chdir(project / "models/new")
    assert "Run dgcloud in" not in cli(*command).stderr

    (project / "dgcloud.toml").write_text('[[models]]\nfile = "models/new/net.onnx"\n')
    done = cli(*command)
    assert done.returncode == 2
    assert done.stderr.splitlines()[-1] == f"Run dgcloud in {project}, which has a dgcloud.toml."
