"""Writes the published JSON Schemas and docs/reference.md again: python -m tests.schemas [FOLDER]"""

import json
import sys
from pathlib import Path

from pydantic.json_schema import GenerateJsonSchema

from dgcloud.schema.base import Document, Section
from tests.support.needs import ROOT


class ForToml(GenerateJsonSchema):
    """TOML has no null, and a table's defaults stand with its own keys."""

    def nullable_schema(self, schema):
        return self.generate_inner(schema["schema"])

    def default_schema(self, schema):
        made = super().default_schema(schema)
        if made.get("default") is None or isinstance(made["default"], dict):
            made.pop("default", None)
        return made

    def field_title_should_be_set(self, schema):
        return False


def generate():
    # Reading the fields' docstrings is slow, so the product does not; it must be asked for before a model is defined.
    Document.model_config["use_attribute_docstrings"] = Section.model_config["use_attribute_docstrings"] = True
    from dgcloud.schema.results import Results
    from dgcloud.suite.config.tables import ConfigFile

    dialect = {"$schema": ForToml.schema_dialect}
    return {
        "dgcloud.schema.json": dialect
        | ConfigFile.model_json_schema(schema_generator=ForToml)
        | {"title": "dgcloud.toml"},
        "results.schema.json": dialect | Results.model_json_schema() | {"title": "results.json"},
    }


if __name__ == "__main__":
    folder = Path(sys.argv[1]) if sys.argv[1:] else ROOT / "docs"
    schemas = generate()
    for name, schema in schemas.items():
        (folder / name).write_text(json.dumps(schema, indent=2) + "\n", encoding="utf-8")

    from tests.reference import reference_page  # Not before `generate`: it defines models.

    (folder / "reference.md").write_text(reference_page(schemas["dgcloud.schema.json"]), encoding="utf-8")
