"""Kernel compilation before a process serves its first prediction."""

import numpy as np

from engine.warm_up import warm_up_formats, warm_up_inference, warm_up_inspection
from service.predictions.template import JsonRowTemplate, TemplateLayout


def warm_up_predictions() -> None:
    """Compile every kernel that a prediction may call, or load it from the cache."""
    warm_up_formats()
    warm_up_inference()
    warm_up_inspection()
    layout = TemplateLayout[None]()
    JsonRowTemplate(layout.add_range(1, lambda _: np.zeros((1, 1))).to_numbers(), layout).render_rows(None)
