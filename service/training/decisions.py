"""The positive class and the threshold of a training job."""

import numpy as np
from sqlalchemy import Connection

from engine.data.training_set import TrainingSet
from service.models.decisions import Decision, choose_default_positive_class, resolve_decision
from service.training.schemas import TrainingRequest


def resolve_job_decision(
    connection: Connection, name: str, request: TrainingRequest, labels: TrainingSet
) -> Decision:
    classes = labels.schema.classes
    row_counts = [int(np.count_nonzero(labels.target == index)) for index in range(2)]
    requested = {field: getattr(request, field) for field in request.model_fields_set}
    fallback = Decision(choose_default_positive_class(classes, row_counts))
    return resolve_decision(connection, name, labels.schema, requested, fallback)
