"""The OpenAPI document. It is built on the first request for it, so it does not slow the start.

A route's docstring gives its summary on the first line, and each error of its own on a line such as
"409: The job has not ended." The examples are real calls, which `python -m tests.docs.tour` records.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import orjson
from fastapi import FastAPI
from starlette.types import Lifespan

from service.core.problems import MEDIA_TYPE
from service.core.schemas import ProblemDocument

DESCRIPTION = """\
Upload a table, train a tree ensemble on it, and get predictions with every estimator's vote.

Errors are RFC 9457 problem documents. A route's security names the smallest scope that may call it.
The examples are real calls, with long lists truncated and numbers rounded.
"""
PROBLEM = {"content": {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/ProblemDocument"}}}}
EXAMPLES = Path(__file__).with_name("examples.json")
DOCUMENTED_ERROR = re.compile(r"^([45]\d\d): (.+)$", re.MULTILINE)

Json = dict[str, Any]


class TreevoteApp(FastAPI):
    def __init__(self, lifespan: Lifespan[Any]) -> None:
        super().__init__(
            title="Treevote",
            version="1",
            description=DESCRIPTION,
            lifespan=lifespan,
            docs_url=None,
            redoc_url=None,
            redirect_slashes=False,
            generate_unique_id_function=lambda route: route.name,
            # FastAPI would describe its own 422 schema, which is never sent.
            responses={422: PROBLEM},
        )

    def openapi(self) -> Json:
        document = super().openapi()
        if "ProblemDocument" not in document["components"]["schemas"]:
            _complete_document(document)
        return document


def _complete_document(document: Json) -> None:
    document["components"]["schemas"]["ProblemDocument"] = ProblemDocument.model_json_schema()
    examples = orjson.loads(EXAMPLES.read_bytes())
    for path, operations in document["paths"].items():
        for operation in operations.values():
            if operation.get("security") == [{"key": ["public"]}]:
                del operation["security"]
            _add_example(operation, examples.get(operation["operationId"], {}))
            _describe_operation(operation, path)


def _describe_operation(operation: Json, path: str) -> None:
    summary, _, rest = operation.get("description", "").partition("\n")
    operation.update(summary=summary.removesuffix("."), description=DOCUMENTED_ERROR.sub("", rest).strip())
    causes = defaultdict(list)
    for status, cause in (*_list_common_errors(operation, path), *DOCUMENTED_ERROR.findall(rest)):
        causes[status].append(cause)
    errors = {
        status: {"description": " ".join(descriptions), **PROBLEM} for status, descriptions in causes.items()
    }
    operation["responses"] = dict(sorted((operation["responses"] | errors).items()))


def _list_common_errors(operation: Json, path: str) -> Iterator[tuple[str, str]]:
    if "security" in operation:
        yield "401", "The key is missing or wrong."
        if (scope := operation["security"][0]["key"][0]) != "predict":
            yield "403", f"The key lacks the scope `{scope}`."
    yield (
        "403",
        "The service has no key, and the Host or Origin is foreign or the request came through a proxy.",
    )
    if "{" in path:
        yield "404", "The resource in the URL does not exist."
    if path.startswith(("/v1/models/{ref}/", "/v2/models/")):
        yield "409", "The stored version cannot be loaded."
    if "requestBody" in operation:
        yield "408", "The body stopped arriving."
        yield "413", "The body is too large."
    yield "422", "A parameter or field is unknown or invalid."
    if "202" in operation["responses"]:
        yield "422", "The `Idempotency-Key` was used for another request."
        yield "429", "Too many jobs are queued."
    yield (
        "5XX",
        "The service is unavailable: 503 if it is busy or has no database, 507 if the disk is full.",
    )


def _add_example(operation: Json, example: Json) -> None:
    for parameter in operation.get("parameters", ()):
        if parameter["name"] in example.get("parameters", ()):
            parameter["example"] = example["parameters"][parameter["name"]]
    success = operation["responses"][min(operation["responses"])]
    for part, name in ((operation.get("requestBody", {}), "request"), (success, "reply")):
        for media_type, body in example.get(name, {}).items():
            part["content"][media_type]["example"] = body
