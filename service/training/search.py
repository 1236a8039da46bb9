"""One worker's attempt at a hyperparameter search, as its job process runs it."""

from engine.data.training_set import TrainingSet
from engine.learners.context import Context
from engine.tuning.plan import SearchPlan
from engine.tuning.search import HyperparameterSearch, ResourceLimits, SearchResult
from service.core.errors import InvalidInputError
from service.database.connection import to_json
from service.jobs.context import JobContext
from service.jobs.limits import get_job_limits, validate_memory_estimate
from service.training.class_weights import compute_class_weights
from service.training.schemas import TRIALS_ARTIFACT, TrainingRequest
from service.training.search_attempts import SearchAttempt
from service.training.trial_storage import DatabaseTrialStorage


def plan_search(request: TrainingRequest, data: TrainingSet) -> SearchPlan:
    assert request.tune is not None
    if (request.tune.seconds or 0) > get_job_limits().max_job_seconds:
        raise InvalidInputError(
            f"tune.seconds is {request.tune.seconds:g}, and a job may take {get_job_limits().max_job_seconds:g} s "
            "(TREEVOTE_MAX_JOB_SECONDS). Lower tune.seconds."
        )
    rule = request.decision.build_rule(data.schema, compute_class_weights(request.class_weight, data))
    return SearchPlan(request.algorithm, request.params, request.tune, request.validation, data, rule)


def run_search(
    job_context: JobContext, request: TrainingRequest, data: TrainingSet, context: Context
) -> SearchResult:
    """Run trials, and train the final model. Raise AttemptSupersededError if another worker will train it."""
    attempt, plan = job_context.attempt, plan_search(request, data)
    assert isinstance(attempt, SearchAttempt)
    validate_memory_estimate(plan.estimate_memory(plan.space.untuned), get_job_limits().max_job_bytes)
    job_context.begin_stage("tuning")
    resource_limits = ResourceLimits(get_job_limits().max_job_seconds, get_job_limits().max_job_bytes)
    hyperparameter_search = HyperparameterSearch(
        plan, DatabaseTrialStorage(attempt), context, resource_limits, attempt.elapsed_seconds
    )
    hyperparameter_search.run_trials()
    job_context.begin_stage("training")
    return hyperparameter_search.train_final_model()


def build_search_artifacts(result: SearchResult) -> dict[str, bytes]:
    return {TRIALS_ARTIFACT: to_json(result.trials)}
