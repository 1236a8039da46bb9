"""A model version in memory, with its encoder, predictor and cached prediction plans."""

import threading
from collections.abc import Callable
from time import perf_counter
from typing import Any

from engine.evaluation.conformal import ConformalPredictor
from engine.inference.predictor import Predictor
from engine.inspection.shap.explainer import ShapExplainer
from engine.metrics.predictions import LabeledPredictions
from engine.model.ensemble import Model
from service.core.errors import ConflictError
from service.encoding.encoder import FeatureEncoder
from service.predictions.footprint import ModelCost
from service.predictions.metrics import ModelMetrics


class LoadedModel:
    """Thread-safe. The SHAP explainer and the conformal predictor are built on first use."""

    def __init__(
        self,
        name: str,
        version: int,
        model: Model,
        read_out_of_sample: Callable[[], LabeledPredictions | None],
    ) -> None:
        self.name, self.version, self.reference = name, version, f"{name}:{version}"
        self.model = model
        self.encoder = FeatureEncoder(model.schema)
        self.predictor = Predictor(model.ensemble, len(model.schema.columns))
        self.predictor.prepare()
        self.cost = ModelCost.from_model(model)
        self.metrics = ModelMetrics(name, len(model.schema.columns))
        self.last_used = perf_counter()
        self.plans: dict[bytes, Any] = {}  # prediction plans, by query string
        self._n_bytes = self.cost.n_bytes + self.predictor.nbytes
        self._read_out_of_sample = read_out_of_sample
        self._explainer: ShapExplainer | None = None
        self._conformal: ConformalPredictor | None = None
        self._build_lock = threading.Lock()

    @property
    def nbytes(self) -> int:
        return self._n_bytes + sum(plan.nbytes for plan in list(self.plans.values()))

    def get_explainer(self) -> ShapExplainer:
        with self._build_lock:
            if self._explainer is None:
                self._explainer = ShapExplainer(self.model.ensemble, len(self.model.schema.columns))
                self._n_bytes += self._explainer.nbytes
            return self._explainer

    def get_conformal(self) -> ConformalPredictor:
        with self._build_lock:
            if self._conformal is None:
                if (out_of_sample := self._read_out_of_sample()) is None:
                    raise ConflictError(
                        f"`interval` needs out-of-sample predictions, and {self.reference} has none, as it was "
                        "imported or trained without validation. Train it with a validation method."
                    )
                self._conformal = ConformalPredictor(self.model, out_of_sample)
                self._n_bytes += self._conformal.nbytes
            return self._conformal
