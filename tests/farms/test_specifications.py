"""The stand-ins' checks against the vendors' specifications either catch a fault, or say that they did not run."""

import re
from dataclasses import replace

import jsonschema
import pytest

from tests.support import needs
from tests.support.rehearsal import specifications
from tests.support.rehearsal.server import Response


def start_with_unknown_field(bench):
    bench.start()
    (request,) = bench.rehearsal.calls("start")
    return replace(request, body=request.body.replace(b"{", b'{"unknown": 1, ', 1))


@pytest.fixture
def without_shared(tmp_path, monkeypatch):
    monkeypatch.setattr(needs, "_SHARED", tmp_path / "absent")
    monkeypatch.setattr(specifications, "_swagger", specifications._swagger.__wrapped__)


def test_the_swagger_refuses_an_unknown_field(open_bench):
    needs.shared(specifications.SWAGGER)
    request = start_with_unknown_field(open_bench("appcenter"))
    with pytest.raises(jsonschema.ValidationError, match="unknown"):
        specifications.check_swagger(request, Response(500))


def test_without_the_swagger_there_is_a_warning(open_bench, without_shared):
    with pytest.warns(UserWarning, match="not checked: App Center's requests"):
        open_bench("appcenter").start()


@pytest.mark.parametrize("cloud", ["firebase", "device-run"])
def test_the_discovery_documents_refuse_an_unknown_field_and_need_no_shared_folder(open_bench, without_shared, cloud):
    request = start_with_unknown_field(open_bench(cloud))
    with pytest.raises(AssertionError, match="has no field unknown"):
        specifications.check_discovery(request, Response(500))


def test_only_needs_knows_where_the_shared_folder_is():
    """It skips or warns. A test that looked for itself could find nothing there, and pass."""
    own_way = re.compile(r"""needs\._?SHARED|/ ["']shared\b|["']\.\./shared""")
    others = [path for path in (needs.ROOT / "tests").rglob("*.py") if path.name != "needs.py"]
    assert [path for path in others if own_way.search(path.read_text(encoding="utf-8"))] == []
