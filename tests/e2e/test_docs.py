"""The manual's commands, configuration samples and links are true of the product."""

import re
import shlex
import subprocess
import sys
import tomllib

import jsonschema
import pytest
import typer
import yaml

from dgcloud.cli.app import COMMANDS, app
from dgcloud.errors import ExitCode
from dgcloud.suite.config.reading import load_config
from tests.support.needs import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
pages = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def text(page):
    return page.read_text(encoding="utf-8")


def blocks(page, language):
    return re.findall(rf"^ *```{language}\n(.*?)^ *```", text(page), re.M | re.S)


def calls_in(script):
    for line in script.replace("\\\n", " ").splitlines():
        for found in re.finditer(r"(?:^\s*(?:\w+=\S+ )*|[|;&] |bin/)dgcloud ([^|;&<>#]*)", line):
            yield shlex.split(re.split(r"\s{2,}(?=[a-z])", found[1])[0])


def parse(arguments):
    """As far as the real command line would get before running anything."""
    command = typer.main.get_command(app)
    while hasattr(command, "get_command") and arguments and not arguments[0].startswith("-"):
        command, name = command.get_command(None, arguments[0]), arguments.pop(0)
        assert command is not None, f"there is no command {name}"
    command.make_parser(command.context_class(command)).parse_args(arguments)


def leaves(command=None, path=()):
    command = command or typer.main.get_command(app)
    yield path, command
    for name in command.list_commands(None) if hasattr(command, "list_commands") else ():
        yield from leaves(command.get_command(None, name), (*path, name))


def test_the_check_can_fail():
    with pytest.raises(Exception, match="No such option"):
        parse(next(calls_in("dgcloud submit --devics host")))


@pytest.mark.parametrize("script", [*(block for page in PAGES for block in blocks(page, "sh") if "dgcloud " in block)])
def test_commands_parse(script):
    for arguments in calls_in(script):
        parse(arguments)


def test_every_command_has_examples_that_parse():
    for path, command in leaves():
        examples = list(calls_in(command.help))
        assert examples or len(path) > 1, f"{path} has no example"
        for arguments in examples:
            parse(arguments)


@pages
def test_configuration_samples_load_and_follow_the_published_schema(page, project):
    schema = yaml.safe_load(text(ROOT / "docs/dgcloud.schema.json"))
    for sample in blocks(page, "toml"):
        (project / "dgcloud.toml").write_text(sample, encoding="utf-8")
        load_config(None, project)
        jsonschema.validate(tomllib.loads(sample), schema)


def test_the_published_schemas_and_the_reference_are_current(tmp_path):
    subprocess.run([sys.executable, "-m", "tests.schemas", tmp_path], cwd=ROOT, check=True)
    for name in ("dgcloud.schema.json", "results.schema.json", "reference.md"):
        assert text(ROOT / "docs" / name) == text(tmp_path / name), "run `python -m tests.schemas`"


@pages
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)(?:#([^)]+))?\)", text(page)):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", text(path), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_the_reference_names_every_command_exit_code_and_variable():
    reference = text(ROOT / "docs/commands.md")
    source = "".join(text(path) for path in (ROOT / "dgcloud").rglob("*.py"))
    variables = set(re.findall(r'"(DGCLOUD_[A-Z0-9_]+)"', source))
    wanted = [*(f"`{name}" for name in COMMANDS), *(f"\n| {code.value} |" for code in ExitCode), *variables]
    assert [name for name in wanted if name not in reference] == []


def test_the_example_workflows_use_inputs_that_the_action_has():
    inputs = yaml.safe_load(text(ROOT / "action.yml"))["inputs"]
    for workflow in (ROOT / "examples/workflows").glob("*.yml"):
        steps = [step for job in yaml.safe_load(text(workflow))["jobs"].values() for step in job["steps"]]
        [ours] = [step for step in steps if "/dgcloud@" in step.get("uses", "")]
        assert set(ours["with"]) <= set(inputs)
