"""A model as an ONNX graph, in double precision. Only this module and its helpers need the `onnx` extra."""

import json
import math

import numpy as np
from onnx import helper

from engine.errors import InvalidModelError
from engine.formats.onnx.derived import add_date_part, add_non_zero, add_table
from engine.formats.onnx.graph import DOUBLE, INT64, ML, STRING, OnnxGraphBuilder, Tensor
from engine.formats.onnx.trees import add_trees
from engine.model.baselines import Linear, get_bounds
from engine.model.categories import CategoryMatcher
from engine.model.derived import CategoryTable, DatePart, NonZero
from engine.model.ensemble import Derived, Ensemble, Member, Model, find_median_output
from engine.model.missing import build_sentinel_matrix
from engine.model.schema import Column, Schema
from engine.model.tree import Tree


def write_onnx(model: Model) -> bytes:
    """Return the serialized ONNX model. docs/importing.md describes the graph's inputs and outputs."""
    graph, schema = OnnxGraphBuilder(), model.schema
    features = _add_inputs(graph, schema)
    for sentinels in build_sentinel_matrix(schema.columns):
        features = graph.add("Where", graph.add("Equal", features, sentinels), np.nan, features)
    offset = graph.add("Log", graph.add_input(schema.exposure, DOUBLE, 1)) if schema.exposure else None
    _add_predictions(graph, model, _add_ensemble(graph, model.ensemble, features, offset))
    metadata = {
        "features": [column.name for column in schema.columns],
        "classes": schema.classes,
        "quantiles": model.ensemble.quantiles,
        "positive_class": model.positive_class,
        "threshold": model.threshold,
    }
    helper.set_model_props(graph.model, {key: json.dumps(value) for key, value in metadata.items()})
    return bytes(graph.model.SerializeToString())


def _add_inputs(graph: OnnxGraphBuilder, schema: Schema) -> Tensor:
    if all(column.kind != "category" for column in schema.columns):
        return graph.add_input("features", DOUBLE, len(schema.columns))
    inputs = [
        graph.add_input(column.name, STRING if column.kind == "category" else DOUBLE, 1)
        for column in schema.columns
    ]
    encoded = (
        _add_codes(graph, column, values) for column, values in zip(schema.columns, inputs, strict=True)
    )
    return graph.add("Concat", *encoded, axis=1)


def _add_codes(graph: OnnxGraphBuilder, column: Column, values: Tensor) -> Tensor:
    if column.kind != "category":
        return values
    # Codes from 1, so that 0 is free for what is missing or unseen.
    variants = CategoryMatcher(column).list_variants()
    codes = {"": 0} | {text: int(code) + 1 for text, code in variants.items() if not math.isnan(code)}
    mapping = {"keys_strings": list(codes), "values_int64s": list(codes.values()), "default_int64": 0}
    indices = graph.add("LabelEncoder", values, domain=ML, **mapping)
    return graph.add("Gather", np.append(np.nan, np.arange(len(column.categories))), indices)


def _add_predictions(graph: OnnxGraphBuilder, model: Model, outputs: Tensor) -> None:
    classes, levels = model.schema.classes, model.ensemble.quantiles
    if not classes:
        point = graph.add("Gather", outputs, find_median_output(levels), axis=1)
        graph.add_output("prediction", point, DOUBLE)
        if levels:
            graph.add_output("quantiles", outputs, DOUBLE, len(levels))
        return
    if model.threshold is None:
        index = graph.add("ArgMax", outputs, axis=1, keepdims=0)
    else:
        positive = graph.add("Gather", outputs, model.positive_class_index, axis=1)
        comparison = "GreaterOrEqual" if model.positive_class_index else "Less"
        is_last = graph.add(comparison, positive, float(model.threshold))
        index = graph.add("Cast", is_last, to=INT64)
    labels = np.array(classes)
    dtype = helper.np_dtype_to_tensor_dtype(labels.dtype)
    graph.add_output("prediction", graph.add("Gather", labels, index), dtype)
    graph.add_output("probabilities", outputs, DOUBLE, len(classes))


def _add_ensemble(
    graph: OnnxGraphBuilder, ensemble: Ensemble, features: Tensor, offset: Tensor | None
) -> Tensor:
    for derived in ensemble.derived:
        features = graph.add("Concat", features, _add_derived(graph, derived, features, offset), axis=1)
    combine = _add_weighted_median if ensemble.rule == "weighted_median" else _add_weighted_sum
    score = combine(graph, ensemble, features, offset)
    if ensemble.quantiles:
        score = graph.add_many("TopK", 2, score, [len(ensemble.base)], axis=1, largest=0)[0]
    scaled = graph.add("Mul", score, float(ensemble.scale))
    if ensemble.link == "sigmoid":
        # A softmax over (0, score) gives both classes, and is exact where runtimes approximate Sigmoid.
        scaled = graph.add("Pad", scaled, [0, 1, 0, 0])
    if ensemble.link in ("sigmoid", "softmax"):
        return graph.add("Softmax", scaled, axis=1)
    return graph.add("Exp", scaled) if ensemble.link == "exp" else scaled


def _add_derived(
    graph: OnnxGraphBuilder, derived: Derived, features: Tensor, offset: Tensor | None
) -> Tensor:
    if isinstance(derived, DatePart):
        return add_date_part(graph, features, derived)
    if isinstance(derived, NonZero):
        return add_non_zero(graph, features, derived)
    if isinstance(derived, CategoryTable):
        return add_table(graph, features, derived)
    return _add_member(graph, derived, features, offset)


def _add_member(graph: OnnxGraphBuilder, member: Member, features: Tensor, offset: Tensor | None) -> Tensor:
    value = _add_ensemble(graph, member.ensemble, features, offset)
    if member.reading == "log":
        value = graph.add("Log", graph.add("Add", value, float(member.floor)))
    elif member.reading == "vote":
        one_hot = graph.add("Equal", graph.add("ArgMax", value, axis=1), np.arange(member.ensemble.n_outputs))
        value = graph.add("Cast", one_hot, to=DOUBLE)
    return value if member.mixing is None else graph.add("MatMul", value, member.mixing.astype(float))


def _add_linear(graph: OnnxGraphBuilder, model: Linear, features: Tensor) -> Tensor:
    """Add a linear estimator. A term is a coefficient row times x - center for a finite number, else times 1."""
    n_terms, starts = len(model.features), model.category_starts.astype(float)
    x = graph.add("Gather", features, model.features.astype(np.int64), axis=1)
    lower, upper = get_bounds(model)
    # Min and Max are not used, since runtimes differ in what they do with NaN.
    x = graph.add("Where", graph.add("Less", x, lower), lower, x)
    x = graph.add("Where", graph.add("Greater", x, upper), upper, x)
    is_finite, is_category = graph.add("Less", graph.add("Abs", x), np.inf), np.diff(starts) > 0
    terms = np.arange(n_terms, dtype=float)
    indices = graph.add("Where", is_category, graph.add("Add", x, 2 * n_terms + starts[:-1]), terms)
    indices = graph.add("Cast", graph.add("Where", is_finite, indices, n_terms + terms), to=INT64)
    is_number = graph.add("And", is_finite, ~is_category)
    factors = graph.add("Where", is_number, graph.add("Sub", x, model.centres), 1.0)
    rows = graph.add("Gather", np.concatenate([model.slopes, model.missing, model.category_values]), indices)
    products = graph.add("Mul", rows, graph.add("Unsqueeze", factors, [2]))
    return graph.add("ReduceSum", products, [1], keepdims=0)


def _add_terms(
    graph: OnnxGraphBuilder, ensemble: Ensemble, features: Tensor, offset: Tensor | None, *, separate: bool
) -> Tensor:
    """Add the sum of the weighted values; if `separate`, each estimator's single value gets its own column."""
    n_estimators, trees, terms = len(ensemble.estimators), list[tuple[Tree, float, int]](), []
    for index, estimator in enumerate(ensemble.estimators):
        body = estimator.body
        weight = 1.0 if separate else float(estimator.weight)
        first = index if separate else 0
        if isinstance(body, tuple):
            trees += ((tree, weight, first + tree.first_output) for tree in body)
            continue
        if not isinstance(body, Member | Linear):
            raise InvalidModelError(
                "The model contains nearest_neighbors, which is not exported to ONNX. Export it as native "
                'instead, or train it without that member: for auto, "exclude": ["nearest_neighbors"].'
            )
        if isinstance(body, Member):
            value = _add_member(graph, body, features, offset)
        else:
            value = _add_linear(graph, body, features)
        padding = [0, index, 0, n_estimators - index - 1]
        terms.append(graph.add("Pad", value, padding) if separate else graph.add("Mul", value, weight))
    if trees:
        terms.append(add_trees(graph, features, trees, n_estimators if separate else len(ensemble.base)))
    return graph.add("Sum", *terms)


def _add_weighted_sum(
    graph: OnnxGraphBuilder, ensemble: Ensemble, features: Tensor, offset: Tensor | None
) -> Tensor:
    total = _add_terms(graph, ensemble, features, offset, separate=False)
    score = graph.add("Add", total, ensemble.base.astype(float))
    return graph.add("Add", score, offset) if offset and ensemble.link == "exp" else score


def _add_weighted_median(
    graph: OnnxGraphBuilder, ensemble: Ensemble, features: Tensor, offset: Tensor | None
) -> Tensor:
    weights = np.array([estimator.weight for estimator in ensemble.estimators], float)
    values = _add_terms(graph, ensemble, features, offset, separate=True)
    ascending, order = graph.add_many("TopK", 2, values, [len(weights)], axis=1, largest=0)
    cumulative = graph.add("CumSum", graph.add("Gather", weights, order), 1)
    half = graph.add("Mul", graph.select_column(cumulative, len(weights) - 1), 0.5)
    has_reached_half = graph.add("Cast", graph.add("GreaterOrEqual", cumulative, half), to=DOUBLE)
    first = graph.add("ArgMax", has_reached_half, axis=1)
    return graph.add("GatherElements", ascending, first, axis=1)
