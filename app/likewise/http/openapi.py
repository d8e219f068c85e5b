"""The OpenAPI document, generated from the endpoints."""

import inspect
import re
from collections.abc import Sequence
from typing import Any

import msgspec
from pydantic.json_schema import models_json_schema

from likewise.formats.media import CSV, FILES, JSON
from likewise.http.deferred import JobStatus
from likewise.http.endpoint import Endpoint
from likewise.http.problem import PROBLEM, Problem
from likewise.http.request import FORM, body_types
from likewise.options import LISTS, OBJECTS, NoOptions
from likewise.version import __version__

Schema = dict[str, Any]

_REFERENCE = "#/components/schemas/"
_ROWS = {"type": "array", "items": {"type": "object", "additionalProperties": True}}
_BINARY = {"type": "string", "format": "binary"}
_TABLES = {
    "rows": _ROWS | {"description": "The rows. An absent field is null."},
    "reference": _ROWS | {"description": "The rows to look in."},
    "pairs": {"type": "array", "items": {"type": "array", "items": {}, "minItems": 2, "maxItems": 2}},
}
_PATH_PARAMETERS = {
    "name": ("The index's name.", "customers"),
    "key": ("The row's key. For several columns, their values separated by commas, or a JSON list.", "1"),
    "pipeline": ("The pipeline's name.", "customers"),
    "job": ("The job's id, as in the Location of its 202.", "3f9c0e1b6a7d4c52b8e4d1a09c7f6e25"),
    "run": ("The stored run's id.", "7b1d4e0c9a2f4c6e8d3b5a1f0e9c7d24"),
    "connection": ("One of the connections in the settings.", "demo"),
    "table": ("A table or view, as `name` or `schema.name`.", "customers"),
    "entity": ("The entity's id.", "1"),
    "id": ("The id that it was given.", "1"),
}
_PREFER: Schema = {
    "name": "Prefer",
    "in": "header",
    "description": "With `respond-async`, the call runs as a job.",
    "schema": {"type": "string"},
}
_RETRY_KEY: Schema = {
    "name": "Idempotency-Key",
    "in": "header",
    "description": "A retry with the same key gets the first answer again.",
    "schema": {"type": "string", "minLength": 1, "maxLength": 255},
}
_STARTED = {
    "description": "A job was started.",
    "headers": {"Location": {"description": "The job's path.", "schema": {"type": "string"}}},
    "content": {JSON: {"schema": {"$ref": _REFERENCE + JobStatus.__name__}}},
}
_ERRORS = {
    "401": "The service has API keys, and none of them was sent.",
    "403": "The key lacks the role or the index.",
    "404": "There is no such index, row, decision, review, entity, run, pipeline or job.",
    "409": "The change would discard data, what is named does not allow it, or the job has not ended.",
    "413": "The body, or the memory that the call needs, is past a limit.",
    "422": "The rows or options cannot be used.",
    "429": "The service is busy. Try again after the seconds in Retry-After.",
    "503": "The service is not ready, or a source cannot be read.",
    "default": "Any other error, such as 408 for a body that stalls.",
}


def specification(endpoints: Sequence[Endpoint]) -> Schema:
    models = dict.fromkeys(endpoint.options for endpoint in endpoints)
    _, generated = models_json_schema([(model, "validation") for model in models], ref_template=_REFERENCE + "{model}")
    requests = generated["$defs"]
    types = [Problem, JobStatus, *(endpoint.answer for endpoint in endpoints)]
    (error, _, *answers), responses = msgspec.json.schema_components(types, ref_template=_REFERENCE + "{name}")
    options = {model: requests.pop(model.__name__) for model in models}
    paths: Schema = {}
    for endpoint, answer in zip(endpoints, answers, strict=True):
        operation = _operation(endpoint, options[endpoint.options], answer, error, requests)
        paths.setdefault(endpoint.route.partition(" ")[2], {})[endpoint.method.lower()] = operation
    return {
        "openapi": "3.1.0",
        "info": {
            "title": "Likewise",
            "version": __version__,
            "description": "Exact lookups, fuzzy lookups and grouping, on JSON or files.",
            "license": {"name": "Apache-2.0", "identifier": "Apache-2.0"},
        },
        "paths": paths,
        "security": [{"key": []}, {}],
        "components": {
            "schemas": dict(sorted((requests | responses).items())),
            "securitySchemes": {"key": {"type": "http", "scheme": "bearer", "description": "An API key."}},
        },
    }


def _operation(endpoint: Endpoint, options: Schema, answer: Schema, error: Schema, components: Schema) -> Schema:
    summary, _, description = (inspect.getdoc(endpoint.handler) or "").partition("\n\n")
    operation: Schema = {
        "operationId": endpoint.handler.__name__,
        "tags": [endpoint.handler.__module__.rpartition(".")[2]],
        "summary": summary,
    }
    if description:
        operation["description"] = description.replace("\n", " ")
    parameters = [
        {"name": name, "in": "path", "required": True, "schema": {"type": "string"}}
        | dict(zip(("description", "example"), _PATH_PARAMETERS[name], strict=True))
        for name in re.findall(r"{(\w+)", endpoint.path)
    ]
    if endpoint.example:
        operation["requestBody"] = {"required": True, "content": _bodies(endpoint, options, components)}
    if CSV in body_types(endpoint) or (endpoint.options is not NoOptions and not endpoint.example):
        parameters += [
            {"name": name, "in": "query", "schema": _as_text(name, schema)}
            for name, schema in options["properties"].items()
            # In openapi-python-client's code, this parameter would hide the function that quotes the path.
            if name != "quote"
        ]
    parameters += [_PREFER] * endpoint.can_be_job + [_RETRY_KEY] * endpoint.retryable
    if parameters:
        operation["parameters"] = parameters
    is_open = endpoint.rule == "open"
    if is_open:
        operation["security"] = []
    else:
        operation["x-role"] = "admin" if endpoint.rule == "operator" else endpoint.rule
    errors = [*([] if is_open else ["401", "403", "429"]), *map(str, endpoint.errors), "default"]
    operation["responses"] = _success(endpoint, answer) | {
        status: {"description": _ERRORS[status], "content": {PROBLEM: {"schema": error}}} for status in sorted(errors)
    }
    return operation


def _bodies(endpoint: Endpoint, options: Schema, components: Schema) -> Schema:
    # Generated clients have these names, and the document knows only what is served.
    name = endpoint.options.__name__.removeprefix("Served") + ("Request" if endpoint.tables else "")
    required = [*endpoint.tables * (not endpoint.own_rows), *options.get("required", ())]
    properties = {table: _TABLES[table] for table in endpoint.tables} | options["properties"]
    components[name] = options | {"title": name, "properties": properties, "required": required}
    bodies: Schema = {JSON: {"schema": {"$ref": _REFERENCE + name}, "example": endpoint.example}}
    if CSV in body_types(endpoint):
        rows: Any = (endpoint.example or {})["rows"]
        lines = [rows[0].keys(), *(row.values() for row in rows)]
        example = "".join(",".join(str(cell or "") for cell in line) + "\n" for line in lines)
        schema = {"type": "string", "description": "The rows, gzipped or not. Options, `quote` too, go in the query."}
        bodies |= {form: {"schema": _BINARY} for form in FILES} | {CSV: {"schema": schema, "example": example}}
    if FORM in body_types(endpoint):
        files = {table: _BINARY | {"description": "Its name gives its format."} for table in endpoint.tables}
        fields = {field: _as_text(field, schema) for field, schema in options["properties"].items()}
        bodies[FORM] = {"schema": {"type": "object", "properties": files | fields, "required": required}}
    return bodies


def _as_text(name: str, schema: Schema) -> Schema:
    """An option as a query string or a form has it. A default would be sent along, and clash with the body's value."""
    description = schema.get("description", "")
    plain: Schema = schema.get("anyOf", [schema])[0]
    if name in LISTS | OBJECTS and "enum" not in plain:
        how = "As JSON." if name in OBJECTS else "Separated by commas, or as JSON."
        return {"type": "string", "description": f"{description} {how}".strip()}
    return {word: value for word, value in plain.items() if word not in ("title", "default")} | {
        "description": description
    }


def _success(endpoint: Endpoint, answer: Schema) -> Schema:
    if endpoint.download:
        return {"200": {"description": "The file.", "content": {endpoint.download: {"schema": _BINARY}}}}
    if endpoint.answer is None:
        return {"204": {"description": "Done."}}
    content: Schema = {JSON: {"schema": answer, "example": endpoint.answer_example}}
    if endpoint.flat:
        content |= {form: {"schema": _BINARY} for form in FILES}
        lines = "Every input column, then the added columns." if endpoint.tables else "A line for each item."
        content[CSV] = {"schema": {"type": "string", "description": lines}}
    job = {"202": _STARTED} if endpoint.can_be_job else {}
    return {"200": {"description": "The answer.", "content": content}} | job
