"""GitHub's published descriptions of its APIs, from the npm packages @octokit/openapi and /graphql-schema."""

import json
import os
import re
from functools import cache
from pathlib import Path

import graphql
from jsonschema import Draft4Validator

_EXAMPLES = {"string": "", "integer": 0, "number": 0, "boolean": False, "array": []}


def _package(name):
    return Path(os.environ["SIGNOFF_TEST_JS"], "github/node_modules/@octokit", name)


@cache
def graphql_schema():
    return graphql.build_client_schema(
        json.loads(_package("graphql-schema/schema.json").read_text()), assume_valid=True
    )


@cache
def _description():
    def as_json_schema(node):
        """OpenAPI 3.0 says `nullable` where JSON Schema has a type for it."""
        return {"anyOf": [{"type": "null"}, node]} if node.get("nullable") is True else node

    return json.loads(
        _package("openapi/generated/api.github.com.json").read_text(), object_hook=as_json_schema
    )


def _resolved(node):
    while "$ref" in node:
        _, *keys = node["$ref"].split("/")
        node = _description()
        for key in keys:
            node = node[key]
    return node


def _validate(value, schema):
    Draft4Validator({"allOf": [schema], "components": _description()["components"]}).validate(value)


def _is_nullable(schema):
    return schema.get("anyOf", [None])[0] == {"type": "null"}


def _completed(value, schema):
    """The value with all fields that the schema requires. A field that the schema lacks is an error."""
    schema = _resolved(schema)
    if _is_nullable(schema):
        return None if value is None else _completed(value, schema["anyOf"][1])
    if choices := schema.get("oneOf") or schema.get("anyOf"):
        names = value.keys() if isinstance(value, dict) else set()
        return _completed(
            value, next(c for c in choices if names <= _resolved(c).get("properties", {}).keys())
        )
    if isinstance(value, list):
        return [_completed(item, schema["items"]) for item in value]
    if "properties" in schema:
        fields = dict.fromkeys(schema.get("required", ())) | (value or {})
        return {name: _completed(field, schema["properties"][name]) for name, field in fields.items()}
    return value if value is not None else schema.get("enum", [_EXAMPLES.get(schema.get("type"), {})])[0]


class Operation:
    """The operation that a request is for. Its methods raise for what the description forbids."""

    def __init__(self, method, path):
        found = [
            (template.count("{"), template, match)
            for template, operations in _description()["paths"].items()
            if method.lower() in operations
            if (match := re.fullmatch(re.sub(r"\{[^}]+\}", "([^/]+)", template), path))
        ]
        assert found, "GitHub has no such operation"
        _, template, match = min(found, key=lambda item: item[0])
        self._operation, self.arguments = _description()["paths"][template][method.lower()], match.groups()
        self.id = self._operation["operationId"]

    def check_request(self, query, body):
        parameters = {one["name"]: one for one in map(_resolved, self._operation["parameters"])}
        for name, value in query.items():
            schema = _resolved(parameters[name]["schema"])
            _validate(int(value) if schema.get("type") == "integer" else value, schema)
        if body is not None or "requestBody" in self._operation:
            schema = self._operation["requestBody"]["content"]["application/json"]["schema"]
            _validate(body, schema)
            assert body.keys() <= schema["properties"].keys()

    def checked_reply(self, status, value):
        response = _resolved(self._operation["responses"][str(status)])
        if "content" not in response:
            return None
        schema = response["content"]["application/json"]["schema"]
        _validate(value := _completed(value, schema), schema)
        return value
