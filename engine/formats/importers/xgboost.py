"""Reads what XGBoost's `save_model` writes, as JSON or UBJSON."""

import json
import math
from dataclasses import replace
from itertools import pairwise

import numpy as np

from engine.arrays import Floats
from engine.errors import InvalidModelError
from engine.formats.importers import common
from engine.formats.importers.common import (
    ImportedModel,
    ImportedObjective,
    ImportOptions,
    SourceLibrary,
    parse_ints,
)
from engine.formats.importers.ubjson import is_ubjson, read_ubjson
from engine.formats.importers.xgboost_fields import find_unknown_fields
from engine.formats.importers.xgboost_trees import Json, convert_tree, read_float32s, validate_trees
from engine.model.ensemble import Ensemble, Estimator, Member, Model

LOG1P_OBJECTIVE = "reg:squaredlog1perror"
OBJECTIVES = {
    ImportedObjective.REAL: [
        "reg:squarederror",
        "reg:linear",
        "reg:squaredlogerror",
        "reg:pseudohubererror",
        "reg:absoluteerror",
        "reg:quantileerror",
        "reg:expectileerror",
    ],
    ImportedObjective.POSITIVE: [
        "count:poisson",
        "reg:gamma",
        "reg:tweedie",
        "survival:cox",
        "survival:aft",
        LOG1P_OBJECTIVE,
    ],
    ImportedObjective.BINARY: ["binary:logistic", "binary:logitraw", "reg:logistic"],
    ImportedObjective.MULTICLASS: ["multi:softprob", "multi:softmax"],
    ImportedObjective.RANKING: ["rank:ndcg", "rank:map", "rank:pairwise"],
}
WARNINGS = {
    "reg:logistic": "What XGBoost predicts under reg:logistic is the probability of the last class here.",
    "binary:logitraw": "What XGBoost predicts under binary:logitraw is the score in the votes here.",
}
XGBOOST = SourceLibrary("XGBoost", "xgboost", OBJECTIVES, WARNINGS)
MISSING_ASSUMPTION = (
    "Assumed that only null is a missing value, since the file does not say. If the model was trained on a sparse "
    "matrix, import it again with missing=0; if with XGBoost's `missing`, with that number."
)
# By the `type` of an integer category index (XGBoost's CatIndexType).
CATEGORY_DTYPES = dict(enumerate(("i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"), start=9))


def read_xgboost(data: bytes, options: ImportOptions) -> ImportedModel:
    # A Python hook lets the interpreter switch threads between objects while it parses.
    document = read_ubjson(data) if is_ubjson(data) else json.loads(data, object_hook=lambda fields: fields)
    if "learner" not in document:
        raise InvalidModelError(
            "This JSON is not what XGBoost's save_model writes. The dumps of XGBoost and LightGBM cannot be "
            "imported: use save_model in either."
        )
    learner = document["learner"]
    settings, name = learner["learner_model_param"], learner["objective"]["name"]
    objective = _parse_objective(name, settings)
    model, tree_weights = _parse_booster(learner["gradient_booster"])
    XGBOOST.reject_unknown_fields(find_unknown_fields(document))
    attributes, version = learner.get("attributes", {}), tuple(parse_ints(document["version"], 3).tolist())
    validate_trees(model["trees"], version)
    n_scores = common.parse_count(settings["num_class"], "classes", common.MAX_CLASSES) or 1
    starts, n_trees = _find_round_starts(model, n_scores, attributes), len(model["trees"])
    warnings = []
    if (best := attributes.get("best_iteration")) is not None:
        starts = starts[: common.parse_count(best, "as its best round", 2**31) + 2]
    if starts[-1] < n_trees:
        warnings.append(
            f"Kept {starts[-1]} of {n_trees} trees: early stopping found round {best} (from 0) the best."
        )
    outputs = parse_ints(model["tree_info"], n_trees).tolist()
    rounds = tuple(
        Estimator(
            tuple(
                convert_tree(model["trees"][t], outputs[t], tree_weights[t], version)
                for t in range(start, stop)
            )
        )
        for start, stop in pairwise(starts)
    )
    notes = XGBOOST.build_notes(name, starts[-1], n_trees)
    base = np.broadcast_to(_parse_base_score(settings["base_score"], name), n_scores).copy()
    ensemble = Ensemble("gradient_boosting", rounds, base, objective.link, independent=False, notes=notes)
    n_features = common.parse_count(settings["num_feature"], "features", common.MAX_COLUMNS)
    names = learner.get("feature_names") or [f"f{j}" for j in range(n_features)]
    categories = _parse_category_names(model, names, version)
    result = common.assemble_model(names, categories, objective.task, ensemble)
    # Before 2.0, the scikit-learn wrapper saved its own fields in this attribute.
    wrapper = json.loads(attributes.get("scikit_learn", "{}"))
    missing, assumptions = _resolve_missing_value(options.missing, wrapper)
    # Before 3.5.1, `missing` also applied to the codes of a data frame's categories.
    result = common.add_missing_value(
        _add_wrapper_classes(result, wrapper), missing, applies_to_codes=version < (3, 5, 1)
    )
    imported = XGBOOST.build_result(result, name, *warnings)
    if name == LOG1P_OBJECTIVE:
        imported = replace(imported, model=replace(result, ensemble=_subtract_one(ensemble)))
    return replace(imported, warnings=(*imported.warnings, *assumptions))


def _resolve_missing_value(requested: float | None, wrapper: Json) -> tuple[float, list[str]]:
    """Return the number that is missing, and a warning if it is not the user's choice."""
    if requested is not None:
        return requested, []
    if wrapper.get("missing") is None:
        return math.nan, [MISSING_ASSUMPTION]
    missing = float(wrapper["missing"])
    if math.isnan(missing):
        return missing, [MISSING_ASSUMPTION]
    return missing, [f"Assumed missing={missing:g}, which the scikit-learn wrapper saved in the file."]


def _add_wrapper_classes(model: Model, wrapper: Json) -> Model:
    """Up to 1.5, XGBClassifier encoded the labels itself, and predicted the original ones."""
    labels = wrapper.get("classes_", ())
    if len(labels) != len(model.schema.classes) or labels == list(model.schema.classes):
        return model
    if not all(isinstance(label, bool | int | float | str) for label in labels):
        raise ValueError("a class label is not a scalar")
    return replace(model, schema=replace(model.schema, classes=tuple(labels)))


def _subtract_one(ensemble: Ensemble) -> Ensemble:
    """Express the link exp(score) - 1, which `Link` lacks, as an exponential member with the base -1."""
    member = Estimator(Member("log1p", replace(ensemble, notes={})))
    return replace(ensemble, estimators=(member,), base=np.array([-1.0]), link="identity")


def _parse_objective(name: str, settings: Json) -> ImportedObjective:
    objective = XGBOOST.get_objective(name)
    if int(settings.get("num_target", 1)) > 1:
        raise XGBOOST.build_error("several targets or quantiles (num_target)", "Train a model for each.")
    return objective


def _parse_booster(booster: Json) -> tuple[Json, Floats]:
    """Return the tree model, and each tree's DART weight."""
    if booster["name"] not in ("gbtree", "dart"):
        raise XGBOOST.build_error(f"the booster {booster['name']!r:.60}", "Use gbtree or dart.")
    model = booster.get("gbtree", booster)["model"]
    n_trees = len(model["trees"])
    # Up to XGBoost 3.3 `weight_drop` is beside `model`; since 3.4 it is inside.
    weights = booster.get("weight_drop", model.get("weight_drop", np.ones(n_trees)))
    return model, read_float32s(weights, n_trees)


def _find_round_starts(model: Json, n_scores: int, attributes: Json) -> list[int]:
    n_trees = len(model["trees"])
    parallel_tree_count = model["gbtree_model_param"].get("num_parallel_tree")
    if parallel_tree_count is None and "best_ntree_limit" in attributes:
        # Before 1.6 the file has it only as a factor of this attribute.
        parallel_tree_count = int(attributes["best_ntree_limit"]) // (int(attributes["best_iteration"]) + 1)
    per_round = n_scores * int(parallel_tree_count or 1)
    starts = parse_ints(model.get("iteration_indptr", range(0, n_trees + 1, per_round)))
    if starts[0] != 0 or starts[-1] != n_trees or (starts[1:] <= starts[:-1]).any():
        raise ValueError("its rounds do not cover its trees")
    return list(starts.tolist())


def _parse_base_score(text: str, objective: str) -> Floats:
    """Return the raw base score. The file has it on the output scale, except for multiclass and raw logits."""
    base, link = read_float32s(text.strip("[]").split(",")), XGBOOST.get_objective(objective).link
    if link == "sigmoid" and objective != "binary:logitraw":
        return np.log(base / (1 - base))
    if objective == LOG1P_OBJECTIVE:
        return np.log1p(base)
    return np.log(base) if link == "exp" else base


def _parse_category_names(model: Json, names: list[str], version: tuple[int, ...]) -> dict[int, list[str]]:
    categories = {}
    for j, encoding in enumerate(model.get("cats", {}).get("enc", ())):
        if "offsets" in encoding:
            labels = _decode_text_categories(encoding, names[j], version)
        else:
            labels = _decode_integer_categories(encoding)
        if labels:
            categories[j] = labels
    return categories


def _decode_integer_categories(encoding: Json) -> list[str]:
    """Return the labels. UBJSON stores unsigned values above 8 bits as signed ones of the same width."""
    values = np.array(encoding["values"], np.int64).astype(CATEGORY_DTYPES[encoding["type"]])
    return [str(value) for value in values.tolist()]


def _decode_text_categories(encoding: Json, column_name: str, version: tuple[int, ...]) -> list[str]:
    values = encoding["utf8_bytes" if "utf8_bytes" in encoding else "values"]
    text = np.array(values, np.int64).astype(np.uint8).tobytes()
    if version < (3, 4) and not text.isascii():
        raise XGBOOST.build_error(
            f"category names beyond ASCII in {column_name!r}",
            "XGBoost before 3.4 truncates such names when it saves them. Train with 3.4 or later, or on codes.",
        )
    offsets = parse_ints(encoding["offsets"]).tolist()
    if offsets != sorted(offsets) or any(not 0 <= offset <= len(text) for offset in offsets):
        raise ValueError("its category names overlap")
    return [text[start:stop].decode() for start, stop in pairwise(offsets)]
