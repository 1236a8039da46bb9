"""Reads the text that LightGBM's `save_model` writes."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import batched

import numpy as np

from engine.arrays import Array
from engine.formats.importers import common
from engine.formats.importers.common import (
    ImportedModel,
    ImportedObjective,
    ImportOptions,
    SourceLibrary,
    parse_floats,
    parse_ints,
)
from engine.formats.importers.lightgbm_categories import (
    FeatureInfo,
    assign_category_names,
    parse_feature_info,
)
from engine.model.derived import NonZero
from engine.model.ensemble import Ensemble, Estimator, Model
from engine.model.tree import SPLIT, Tree

Fields = dict[str, str]

OBJECTIVES = {
    ImportedObjective.REAL: ["regression", "regression_l1", "huber", "fair", "quantile", "mape", "custom"],
    ImportedObjective.POSITIVE: ["poisson", "gamma", "tweedie"],
    ImportedObjective.BINARY: ["binary", "cross_entropy"],
    ImportedObjective.MULTICLASS: ["multiclass"],
    ImportedObjective.RANKING: ["lambdarank", "rank_xendcg"],
}
WARNINGS = {
    "custom": "The model was trained on a custom objective, so its predictions are raw scores.",
    "cross_entropy": "What LightGBM predicts under cross_entropy is the probability of the last class here.",
}
LIGHTGBM = SourceLibrary("LightGBM", "lightgbm", OBJECTIVES, WARNINGS)
# LightGBM reads any number of this magnitude or less as zero.
ZERO_THRESHOLD = float(np.float32(1e-35))
# The bit fields of `decision_type`.
BY_SET, DEFAULT_LEFT, MISSING = 1, 2, 12
NOTHING_IS_MISSING, ZERO_IS_MISSING = 0, 4
# What LightGBM up to 4.7 writes. Anything else may change the predictions, so it is rejected.
FORMAT_VERSIONS = {"v2", "v3", "v4"}
HEADER_FIELDS = {
    "tree", "version", "num_class", "num_tree_per_iteration", "label_index", "max_feature_idx", "objective",
    "average_output", "feature_names", "monotone_constraints", "feature_infos", "tree_sizes",
}  # fmt: skip
TREE_FIELDS = {
    "num_leaves", "num_cat", "split_feature", "split_gain", "threshold", "decision_type", "left_child",
    "right_child", "leaf_value", "leaf_weight", "leaf_count", "internal_value", "internal_weight",
    "internal_count", "cat_boundaries", "cat_threshold", "is_linear", "shrinkage",
}  # fmt: skip
OBJECTIVE_OPTIONS = {"sigmoid", "num_class"}
FOOTER_SECTIONS = {"feature_importances", "parameters"}


def read_lightgbm(data: bytes, options: ImportOptions) -> ImportedModel:
    text, ended, footer = data.decode().replace("\r\n", "\n").partition("\nend of trees")
    if not ended or ("\nparameters:" in footer and "\nend of parameters" not in footer):
        raise ValueError("it is truncated")
    header, *blocks = map(_parse_fields, text.split("\nTree="))
    if "tree_sizes" in header and len(header["tree_sizes"].split()) != len(blocks):
        raise ValueError("it lacks some of its trees")
    names = header["feature_names"].split(" ")
    common.parse_count(len(names), "features", common.MAX_COLUMNS)
    n_scores = common.parse_count(header["num_tree_per_iteration"], "classes", common.MAX_CLASSES)
    if not blocks or not n_scores or len(blocks) % n_scores:
        raise ValueError("its trees do not fill whole rounds")
    name, objective, scale = _parse_objective(header.get("objective", "custom"), n_scores)
    non_zero: dict[int, int] = {}
    trees = [_parse_tree(block, t % n_scores, len(names), non_zero) for t, block in enumerate(blocks)]
    averaged = "average_output" in header
    weight = n_scores / len(trees) if averaged else 1.0
    ensemble = Ensemble(
        algorithm="random_forest" if averaged else "gradient_boosting",
        estimators=tuple(Estimator(body, weight) for body in batched(trees, n_scores, strict=True)),
        base=np.zeros(n_scores),
        link=objective.link,
        scale=scale,
        independent=averaged,
        derived=tuple(NonZero(source, ZERO_THRESHOLD) for source in non_zero),
        notes=LIGHTGBM.build_notes(name, len(trees), len(trees)),
    )
    LIGHTGBM.reject_unknown_fields(_find_unknown_fields(header, blocks, footer))
    pandas_categorical = json.loads(footer.partition("\npandas_categorical:")[2] or "null")
    features = _list_features(names, header, footer, trees)
    categories, warnings = assign_category_names(pandas_categorical, features, options.category_columns)
    model = _add_training_ranges(common.assemble_model(names, categories, objective.task, ensemble), features)
    if options.missing is not None:
        model = common.add_missing_value(model, options.missing)
    return LIGHTGBM.build_result(model, name, *warnings)


def _parse_fields(block: str) -> Fields:
    return {key: value for key, _, value in (line.partition("=") for line in block.split("\n"))}


def _parse_objective(line: str, n_scores: int) -> tuple[str, ImportedObjective, float]:
    name, *words = line.split()
    options = {key: value for key, _, value in (word.partition(":") for word in words)}
    objective = LIGHTGBM.get_objective(name)
    if "sqrt" in options:
        raise LIGHTGBM.build_error("reg_sqrt", "Train it without, on the target's square root if need be.")
    if name == "custom" and n_scores > 1:
        raise LIGHTGBM.build_error("a custom objective with several classes", "Use multiclass.")
    return name, objective, float(options.get("sigmoid", 1))


def _list_features(names: list[str], header: Fields, footer: str, trees: list[Tree]) -> list[FeatureInfo]:
    declared = re.search(r"^\[categorical_feature: ([\d,]+)\]$", footer, re.MULTILINE)
    declared_indices = set(map(int, declared[1].split(",") if declared else ()))
    # A threshold is the midpoint of two training values, so between integers it is a multiple of 0.5.
    splits = np.concatenate([tree.splits for tree in trees])
    doubled = 2 * splits["threshold"]
    fractional_indices = set(splits["feature"][abs(doubled - doubled.round()) > 1e-6].tolist())
    return [
        parse_feature_info(name, text, index in declared_indices, index in fractional_indices)
        for index, (name, text) in enumerate(zip(names, header["feature_infos"].split(), strict=True))
    ]


def _add_training_ranges(model: Model, features: list[FeatureInfo]) -> Model:
    """Set each numeric column's `range`, so that predictions warn of values far outside it."""
    columns = list(model.schema.columns)
    for index, feature in enumerate(features):
        is_finite = feature.value_range is not None and np.isfinite(feature.value_range).all()
        if is_finite and columns[index].kind == "number" and not feature.is_categorical:
            columns[index] = replace(columns[index], range=feature.value_range)
    return replace(model, schema=replace(model.schema, columns=tuple(columns)))


def _find_unknown_fields(header: Fields, blocks: list[Fields], footer: str) -> Iterator[str]:
    if header["version"] not in FORMAT_VERSIONS:
        yield f"version={header['version']}"
    yield from (name for name in header if name and name not in HEADER_FIELDS)
    options = (word.partition(":")[0] for word in header.get("objective", "").split()[1:])
    yield from (f"objective.{name}" for name in options if name not in OBJECTIVE_OPTIONS)
    for block in blocks:
        # A block starts with the tree's index.
        yield from (f"Tree.{name}" for name in list(block)[1:] if name and name not in TREE_FIELDS)
    yield from (name for name in re.findall(r"^(\w+):$", footer, re.MULTILINE) if name not in FOOTER_SECTIONS)


def _parse_tree(fields: Fields, first_output: int, n_columns: int, non_zero: dict[int, int]) -> Tree:
    """Parse one tree. `non_zero` collects the derived feature index of each column in which zero is missing."""
    if fields.get("is_linear", "0") != "0":
        raise LIGHTGBM.build_error("linear_tree", "Train it with constant leaves.")
    values = parse_floats(fields["leaf_value"].split(), int(fields["num_leaves"]))
    n_splits = len(values) - 1
    keys = "split_feature", "decision_type", "left_child", "right_child"
    features, flags, left, right = (parse_ints(fields[key].split(), n_splits) for key in keys)
    if (features >= n_columns).any():
        raise ValueError("a split reads a feature that does not exist")
    thresholds, by_set = parse_floats(fields["threshold"].split(), n_splits), flags & BY_SET != 0
    for k in np.flatnonzero(~by_set & (flags & MISSING == ZERO_IS_MISSING)):
        features[k] = non_zero.setdefault(int(features[k]), n_columns + len(non_zero))
    splits = np.zeros(n_splits, SPLIT)
    splits["feature"], splits["left"], splits["right"] = features, left, right
    splits["gain"] = np.nan_to_num(parse_floats(fields["split_gain"].split(), n_splits), posinf=0.0)
    # Every value that LightGBM reads as zero must go to the same side as zero.
    zero_edge = np.where(thresholds < 0, np.nextafter(-ZERO_THRESHOLD, -1), ZERO_THRESHOLD)
    splits["threshold"] = np.where(abs(thresholds) <= ZERO_THRESHOLD, zero_edge, thresholds)
    # If training had no missing value, NaN is treated as zero. It is in no category set.
    nan_left = np.where(flags & MISSING == NOTHING_IS_MISSING, thresholds >= 0, flags & DEFAULT_LEFT != 0)
    splits["missing_left"] = nan_left & ~by_set
    sets = dict(
        zip(np.flatnonzero(by_set).tolist(), _parse_sets(fields, parse_ints(thresholds[by_set])), strict=True)
    )
    covers = parse_floats(fields["leaf_count"].split(), len(values)) if n_splits else np.ones(1)
    return common.assemble_tree(splits, sets, covers, values[:, None], first_output)


def _parse_sets(fields: Fields, numbers: Array) -> list[Array]:
    if not len(numbers):
        return []
    bounds = parse_ints(fields["cat_boundaries"].split())
    words = np.array(fields["cat_threshold"].split(), "<u4")
    if (
        not np.array_equal(np.sort(numbers), np.arange(len(bounds) - 1))
        or bounds[0]
        or (bounds[1:] < bounds[:-1]).any()
    ):
        raise ValueError("a tree's category sets do not match its splits")
    bits = (
        np.unpackbits(words[bounds[k] : bounds[k + 1]].view(np.uint8), bitorder="little") for k in numbers
    )
    return [np.flatnonzero(members).astype(np.int32) for members in bits]
