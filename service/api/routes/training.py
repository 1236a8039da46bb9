"""Routes that start a training job and list the algorithms."""

from functools import cache

from fastapi import Request

from engine.learners.registry import DEFAULT_ALGORITHM, LEARNERS
from service.api.dependencies import Submission
from service.api.routing import authorize, create_router, require_scope
from service.core.pagination import Page
from service.jobs.schemas import Job
from service.training.schemas import Algorithm, TrainingRequest
from service.training.validation import validate_training_request

router = create_router("/v1", "Jobs")


@router.post("/jobs", status_code=202, dependencies=[require_scope("train")])
async def train_model(body: TrainingRequest, submission: Submission, request: Request) -> Job:
    """Train a model.

    Queues a job that trains a new version of a model. The request is validated before it is queued.

    403: `promote` needs the scope `admin`.
    404: There is no such `dataset`.
    409: The name has another target or task, or `promote` would break its callers.
    422: The columns, task or parameters cannot work, or need more memory than a worker has.
    """
    if body.promote:
        authorize(request, "admin")
    return await submission.submit(lambda: validate_training_request(body))


@router.get("/algorithms", dependencies=[require_scope("train")])
def list_algorithms() -> Page[Algorithm]:
    """List algorithms.

    Every algorithm with its parameters. A null default is resolved from the data when a job starts.
    """
    return Page(items=[_describe_algorithm(name) for name in LEARNERS], next=None)


@cache
def _describe_algorithm(name: str) -> Algorithm:
    schema = LEARNERS[name].params.model_json_schema(ref_template="#/definitions/{model}")
    return Algorithm(
        name=name,
        summary=LEARNERS[name].summary,
        is_default=name == DEFAULT_ALGORITHM,
        params=schema["properties"],
        definitions=schema.get("$defs", {}),
    )
