"""Checks exchanges against the vendors' own descriptions of their APIs."""

import functools
import json
import re
from importlib import resources

import jsonschema

from tests.support import needs

SWAGGER = "services/appcenter-swagger.json"
GITHUB_OPENAPI = "services/github-comments-openapi.json"


def check_swagger(request, response):
    """The swagger is Microsoft's and not in this repository; without it there is only a warning."""
    if not _swagger():
        return
    operation = next((item for path, item in _swagger() if path.fullmatch(request.path)), {}).get(
        request.method.lower()
    )
    assert operation, "the swagger has no such operation"
    bodies = [parameter["schema"] for parameter in operation["parameters"] if parameter["in"] == "body"]
    if bodies:
        jsonschema.Draft4Validator(_closed(bodies[0])).validate(request.json)
    assert bodies or not request.json, "the operation takes no body"
    if schema := operation["responses"].get(str(response.status), {}).get("schema"):
        # Swagger 2 cannot say that a value may be null.
        sent = response.body
        sent = {key: value for key, value in sent.items() if value is not None} if isinstance(sent, dict) else sent
        jsonschema.Draft4Validator(schema).validate(sent)


@functools.cache
def _swagger():
    file = needs.shared_or_warn(SWAGGER, "App Center's requests against its swagger")
    if file is None:
        return []
    paths = json.loads(file.read_bytes())["paths"]
    return [(_pattern(path), item) for path, item in paths.items()]


def _closed(schema):
    if "items" in schema:
        return schema | {"items": _closed(schema["items"])}
    return schema | {"additionalProperties": False} if "properties" in schema else schema


def _pattern(template):
    return re.compile(re.sub(r"\{[^}]*\}", "[^/:]+", template))


def check_github(request, response):
    """Route, query and both bodies. The description is GitHub's; without it there is only a warning."""
    if not (document := _github_openapi()):
        return
    items = (item for path, item in document["paths"].items() if _pattern(path).fullmatch(request.path))
    operation = next(items, {}).get(request.method.lower())
    assert operation, "the description has no such operation"
    components = {"components": document["components"]}
    parameters = [document["components"]["parameters"][ref["$ref"].split("/")[-1]] for ref in operation["parameters"]]
    assert set(request.query) <= {parameter["name"] for parameter in parameters if parameter["in"] == "query"}
    if body := operation.get("requestBody"):
        jsonschema.Draft4Validator(_closed(body["content"]["application/json"]["schema"])).validate(request.json)
    assert body or not request.body, "the operation takes no body"
    if response.status < 300:
        schema = operation["responses"][str(response.status)]["content"]["application/json"]["schema"]
        jsonschema.Draft4Validator(schema | components).validate(response.body)


@functools.cache
def _github_openapi():
    def with_null(schema):  # OpenAPI 3.0 says so in a way of its own.
        return schema | {"type": [schema["type"], "null"]} if schema.get("nullable") and "type" in schema else schema

    file = needs.shared_or_warn(GITHUB_OPENAPI, "the comment's requests against GitHub's description")
    return file and json.loads(file.read_bytes(), object_hook=with_null)


def check_discovery(request, response):
    """Route, query, and both bodies, against the discovery documents in google-api-python-client."""
    path = request.path.removeprefix("/resumable")
    matches = (found for found in _methods() if found[1]["httpMethod"] == request.method and found[0].fullmatch(path))
    _, method, document = next(matches, (None, None, None))
    assert method, "no discovery document has such a method"
    known = {name for name, about in method["parameters"].items() if about["location"] == "query"}
    assert set(request.query) <= known | set(document["parameters"]) | {"uploadType"}, f"unknown in {request.query}"
    if "json" in (request.headers["Content-Type"] or "") and request.body:
        _check_value(request.json, method.get("request", {"type": "object", "properties": {}}), document, "request")
    if response.status == 200 and isinstance(response.body, dict):
        _check_value(response.body, method["response"], document, "response")


@functools.cache
def discovery(name):
    return json.loads((resources.files("googleapiclient") / f"discovery_cache/documents/{name}.json").read_bytes())


@functools.cache
def _methods():
    def within(resource):
        yield from resource.get("methods", {}).values()
        for child in resource.get("resources", {}).values():
            yield from within(child)

    found = []
    for document in map(discovery, ("testing.v1", "toolresults.v1beta3", "devicerun.v1alpha", "storage.v1")):
        for method in within(document):
            paths = [f"/{document['servicePath']}{method.get('flatPath', method['path'])}"]
            if "mediaUpload" in method:
                paths.append(method["mediaUpload"]["protocols"]["simple"]["path"])
            found += [(_pattern(path), method, document) for path in paths]
    return found


def _check_value(value, schema, document, where):
    schema = document["schemas"][schema["$ref"]] if "$ref" in schema else schema
    kinds = {"object": dict, "array": list, "string": str, "boolean": bool, "integer": int, "number": int | float}
    assert isinstance(value, kinds.get(schema["type"], object)), f"{where} is not of type {schema['type']}"
    assert value in schema.get("enum", [value]), f"{where} cannot be {value}"
    if schema.get("format") == "google-duration":
        assert re.fullmatch(r"\d+(\.\d+)?s", value), f"{where} is not a duration"
    if schema["type"] == "array":
        for item in value:
            _check_value(item, schema["items"], document, f"{where}[]")
    if schema["type"] == "object":
        for key, item in value.items():
            field = schema.get("properties", {}).get(key) or schema.get("additionalProperties")
            assert field, f"{where} has no field {key}"
            assert not (field.get("deprecated") and where.startswith("request")), f"{where}.{key} is deprecated"
            _check_value(item, field, document, f"{where}.{key}")
