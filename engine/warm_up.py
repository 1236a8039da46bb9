"""Compiles the inspection, format and inference kernels, or loads them from the cache, before any request."""

import numpy as np

from engine.evaluation.out_of_bag import OutOfBagPredictor
from engine.formats import native
from engine.inference.links import apply_link
from engine.inference.predictor import Predictor
from engine.inference.runner import MIN_SWEEP_ROWS
from engine.inspection.shap.explainer import ShapExplainer
from engine.model.bag import Bagging
from engine.model.ensemble import Ensemble, Estimator, Model
from engine.model.schema import Column, Schema
from engine.model.tree import LEAF, SPLIT, Tree


def warm_up_inspection() -> None:
    tree = Tree(np.zeros(0, SPLIT), np.zeros(1, LEAF), np.zeros((1, 1)))
    ensemble = Ensemble("", (Estimator((tree,)),), np.zeros(1), bagging=Bagging(2, 1, False, 0))
    ShapExplainer(ensemble, 1).explain(np.zeros((1, 1)))
    out_of_bag = OutOfBagPredictor(Predictor(ensemble, 1))
    out_of_bag.predict_outputs(np.zeros((1, 1)), None, np.flatnonzero(out_of_bag.is_covered))


def warm_up_formats() -> None:
    tree = Tree(np.zeros(0, SPLIT), np.zeros(1, LEAF), np.zeros((1, 1)))
    ensemble = Ensemble("", (Estimator((tree,)),), np.zeros(1))
    native.load_model(*native.dump_model(Model(Schema((Column("x"),), "y", "regression"), ensemble)))


def warm_up_inference() -> None:
    splits = np.array([(0.0, 0.0, 0, 1, ~0, 0, 0, True), (0.0, 0.0, 1, ~1, ~2, 0, 1, True)], SPLIT)
    tree = Tree(splits, np.zeros(3, LEAF), np.zeros((1, 1)), np.zeros(1, np.int32))
    predictor = Predictor(Ensemble("", (Estimator((tree,)),), np.zeros(1)), 2)
    predictor.prepare()
    apply_link("sigmoid", predictor.predict_votes(np.zeros((MIN_SWEEP_ROWS, 2))).score)
