"""JSON templates of one response row, with placeholders for its numbers and labels."""

from collections.abc import Callable
from operator import attrgetter
from typing import Any, cast

import msgspec
import numpy as np
import orjson

from engine.arrays import Array, Floats
from engine.inference.votes import VoteArrays
from engine.inspection.shap.explainer import ShapValues
from engine.model.decision import DecisionRule
from engine.model.ensemble import Ensemble, Member, Model, find_median_output
from service.predictions.batch import PredictionBatch
from service.predictions.options import PredictionOptions
from service.predictions.template import JsonRowTemplate, Placeholder, TemplateLayout
from service.tables.formatting import format_label
from service.tables.writing import to_json_values

JsonShape = dict[str, Any]
VotesGetter = Callable[[PredictionBatch], VoteArrays]
FIELDS = ("prediction", "probabilities", "quantiles", "interval", "classes", "votes", "contributions")


def build_row_template(
    model: Model, options: PredictionOptions, exact: bool
) -> JsonRowTemplate[PredictionBatch]:
    """Build the template of one prediction. `exact` is the value of `contributions.exact`."""
    builder = _RowTemplateBuilder(model, options)
    row: JsonShape = {name: builder.build_passthrough(name) for name in options.keep}
    row |= builder.build_prediction(model.ensemble, attrgetter("outputs"), model.decision_rule)
    if options.interval:
        row |= builder.build_interval()
    if options.votes != "false":
        row["votes"] = builder.build_model_votes()
    if options.contributions:
        row["contributions"] = builder.build_contributions(exact)
    return JsonRowTemplate(row, builder.layout)


def build_votes_template(model: Model, options: PredictionOptions) -> JsonRowTemplate[PredictionBatch]:
    """Build a template of only the votes, one row per line, for formats that store them as text."""
    builder = _RowTemplateBuilder(model, options)
    return JsonRowTemplate(builder.build_model_votes(), builder.layout, b"\n")


def render_class_sets(model: Model, mask: Array) -> list[bytes]:
    """Return each row's class set as a JSON list. `mask` is [rows, classes]."""
    distinct, inverse = np.unique(mask, axis=0, return_inverse=True)
    texts = [orjson.dumps([model.schema.classes[k] for k in np.flatnonzero(row)]) for row in distinct]
    return [texts[index] for index in inverse.ravel().tolist()]


class _RowTemplateBuilder:
    def __init__(self, model: Model, options: PredictionOptions) -> None:
        self.layout = TemplateLayout[PredictionBatch]()
        self._model = model
        self._lists_estimators = options.votes == "true"
        self._labels = tuple(map(orjson.dumps, model.schema.classes))
        self._keys = list(map(format_label, model.schema.classes))

    def build_passthrough(self, name: str) -> Placeholder:
        def get_values(batch: PredictionBatch) -> list[bytes]:
            cells = cast(dict[str, Any], batch.passthrough)[name]
            return list(map(msgspec.json.encode, cells if isinstance(cells, list) else to_json_values(cells)))

        return self.layout.add_text(get_values, len)

    def build_prediction(
        self, ensemble: Ensemble, get_values: Callable[[PredictionBatch], Floats], rule: DecisionRule
    ) -> JsonShape:
        outputs = self.layout.add_range(ensemble.n_outputs, get_values)
        if self._is_classifier(ensemble):
            prediction = outputs.to_argmax(0, self._labels)
            if rule.threshold is not None:
                predicted = self.layout.add_range(1, lambda a: rule.predict_classes(get_values(a))[:, None])
                prediction = predicted.to_choice(0, self._labels)
            probabilities = {key: outputs.to_numbers(k) for k, key in enumerate(self._keys)}
            return {"prediction": prediction, "probabilities": probabilities}
        shape: JsonShape = {"prediction": outputs.to_numbers(find_median_output(ensemble.quantiles))}
        if ensemble.quantiles:
            shape["quantiles"] = {
                str(level): outputs.to_numbers(k) for k, level in enumerate(ensemble.quantiles)
            }
        elif ensemble.n_outputs > 1:
            shape["prediction"] = [outputs.to_numbers(0, ensemble.n_outputs)]
        return shape

    def build_interval(self) -> JsonShape:
        if self._labels:
            return {
                "classes": self.layout.add_text(
                    lambda a: render_class_sets(self._model, cast(Array, a.interval)), len
                )
            }
        return {"interval": [self.layout.add_range(2, attrgetter("interval")).to_numbers(0, 2)]}

    def build_contributions(self, exact: bool) -> JsonShape:
        columns, width = self._model.schema.columns, len(self._model.ensemble.base)
        base = self.layout.add_range(width, attrgetter("contributions.base"))
        shap = self.layout.add_range(
            len(columns) * width, lambda a: cast(ShapValues, a.contributions).features.reshape(len(a), -1)
        )
        features = {column.name: [shap.to_numbers(j * width, width)] for j, column in enumerate(columns)}
        return {"base": [base.to_numbers(0, width)], "features": features, "exact": exact}

    def build_model_votes(self) -> JsonShape:
        """Build the top-level votes. The threshold applies to the model's output, not to its members'."""
        model, decision = self._model, {}
        if model.threshold is not None:
            decision = {"threshold": float(model.threshold), "positive_class": model.positive_class}
        return decision | self.build_votes(model.ensemble, attrgetter("votes"), model.decision_rule)

    def build_votes(self, ensemble: Ensemble, select: VotesGetter, rule: DecisionRule) -> JsonShape:
        block, width = self.layout.add_range, len(ensemble.base)
        shape: JsonShape = {
            "rule": ensemble.rule,
            "base": [block(width, lambda a: select(a).base).to_numbers(0, width)],
            "score": [block(width, lambda a: select(a).score).to_numbers(0, width)],
            "scale": float(ensemble.scale),
            "link": ensemble.link,
        }
        if ensemble.independent and ensemble.estimators and self._is_classifier(ensemble):
            tally = block(len(self._keys), lambda a: select(a).tally)
            shape["tally"] = {key: tally.to_integers(k) for k, key in enumerate(self._keys)}
            shape["agreement"] = block(1, lambda a: _compute_agreement(select(a), rule)).to_numbers()
        elif ensemble.independent and ensemble.estimators and ensemble.n_outputs == 1:
            shape["spread"] = block(1, lambda a: select(a).spread[:, None]).to_numbers()
        if self._lists_estimators:
            shape["estimators"] = self._build_estimators(ensemble, select)
        if members := [derived for derived in ensemble.derived if isinstance(derived, Member)]:
            shape["members"] = [
                self._build_member(member, _select_member(select, k)) for k, member in enumerate(members)
            ]
        return shape

    def _build_estimators(self, ensemble: Ensemble, select: VotesGetter) -> list[JsonShape]:
        count, width = len(ensemble.estimators), len(ensemble.base)
        sizes = [len(e.body) if isinstance(e.body, tuple) else 0 for e in ensemble.estimators]
        values = self.layout.add_range(count * width, lambda a: select(a).values.reshape(len(a), -1))
        leaves = self.layout.add_range(sum(sizes), lambda a: select(a).leaves)
        choices = (
            self.layout.add_range(count, lambda a: select(a).choices)
            if self._is_classifier(ensemble)
            else None
        )

        shapes, first_tree = [], 0
        for index, (estimator, n_trees) in enumerate(zip(ensemble.estimators, sizes, strict=True)):
            body = estimator.body
            member = (
                self._build_member(body, _select_nested(select, index)) if isinstance(body, Member) else {}
            )
            if choices is not None:
                vote = choices.to_choice(index, self._labels)
            elif isinstance(member.get("prediction"), Placeholder):
                vote = member["prediction"]
            else:
                vote = values.to_numbers(index * width + find_median_output(ensemble.quantiles))
            value = [values.to_numbers(index * width, width)]
            shape = {"index": index, "vote": vote, "weight": float(estimator.weight), "value": value}
            if n_trees:
                shape["leaves"] = [leaves.to_integers(first_tree, n_trees)]
            shapes.append(shape | member)
            first_tree += n_trees
        return shapes

    def _build_member(self, member: Member, select: VotesGetter) -> JsonShape:
        prediction = self.build_prediction(member.ensemble, lambda a: select(a).outputs, DecisionRule())
        return {
            "name": member.name,
            **prediction,
            "votes": self.build_votes(member.ensemble, select, DecisionRule()),
        }

    def _is_classifier(self, ensemble: Ensemble) -> bool:
        return ensemble.n_outputs == len(self._labels)


def _select_nested(select: VotesGetter, index: int) -> VotesGetter:
    return lambda batch: select(batch).nested[index]


def _select_member(select: VotesGetter, index: int) -> VotesGetter:
    return lambda batch: select(batch).members[index][1]


def _compute_agreement(votes: VoteArrays, rule: DecisionRule) -> Floats:
    return votes.compute_agreement(rule.predict_classes(votes.outputs))[:, None]
