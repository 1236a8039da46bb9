"""Every route in the OpenAPI document has a summary, an example and its errors."""

import jsonschema_rs
import pytest

from service.api.app import ROUTERS, _manage_lifespan
from service.api.openapi import TreevoteApp
from service.core.problems import MEDIA_TYPE

MAX_SUMMARY_LENGTH = 60


@pytest.fixture(scope="module")
def document():
    api = TreevoteApp(_manage_lifespan)
    for router in ROUTERS:
        api.include_router(router)
    return api.openapi()


@pytest.fixture(scope="module")
def operations(document):
    found = {each["operationId"]: each for path in document["paths"].values() for each in path.values()}
    assert len(found) == sum(len(router.routes) for router in ROUTERS)
    return found


def test_each_operation_has_a_short_unique_summary(operations):
    summaries = [operation["summary"] for operation in operations.values()]
    assert [each for each in summaries if not 0 < len(each) <= MAX_SUMMARY_LENGTH] == []
    assert len(set(summaries)) == len(summaries)


def test_each_operation_has_an_example_that_fits_its_schema(document, operations):
    def check(holders, place):
        shown = [holder for holder in holders if "example" in holder]
        assert shown, f"{place} has no example: add a call to tests/docs/tour.py"
        for holder in shown:
            schema = holder.get("schema", {}) | {"components": document["components"]}
            assert jsonschema_rs.is_valid(schema, holder["example"]), place

    for name, operation in operations.items():
        for parameter in operation.get("parameters", ()):
            if parameter["required"] or "example" in parameter:
                check([parameter], f"{parameter['name']} of {name}")
        if "requestBody" in operation:
            check(operation["requestBody"]["content"].values(), f"The request of {name}")
        if (status := min(operation["responses"])) != "204":
            check(operation["responses"][status]["content"].values(), f"The reply of {name}")


def test_each_operation_lists_its_errors(operations):
    """The contract test holds real replies to these, which it could not do under a catch-all."""
    for name, operation in operations.items():
        errors = {status: error for status, error in operation["responses"].items() if status >= "400"}
        assert {"422", "5XX"} <= errors.keys(), name
        assert not {"4XX", "default"} & errors.keys(), name
        assert ("401" in errors) == ("security" in operation), name
        for error in errors.values():
            assert error["description"].endswith("."), name
            assert list(error["content"]) == [MEDIA_TYPE], name


def test_documented_errors_are_removed_from_the_description(operations):
    operation = operations["delete_job"]
    assert (operation["summary"], operation["description"]) == (
        "Delete a job",
        "Deletes an ended job, but not the model or dataset that it created.",
    )
    assert list(operation["responses"]) == ["204", "401", "403", "404", "409", "422", "5XX"]
    assert operation["responses"]["409"]["description"] == "The job has not ended."
