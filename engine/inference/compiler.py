"""Compiles nested ensembles into one program, and records the buffer slots of each ensemble's values."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from engine.arrays import Array, Floats
from engine.inference.derived import emit_date_part, emit_table
from engine.inference.linear import emit_linear
from engine.inference.links import LINK_OPS, READING_OPS
from engine.inference.neighbors import emit_neighbors
from engine.inference.program import ADD, CLAMP, MEDIAN, MIX, NON_ZERO, SORT, START, TREES, ProgramBuilder
from engine.inference.walk_layout import TreeGroup, WeightedTree
from engine.model.baselines import Linear, Neighbors
from engine.model.derived import CategoryTable, DatePart, NonZero
from engine.model.ensemble import Derived, Ensemble, Member


@dataclass
class EnsembleLayout:
    """One ensemble's slots in the value buffer, and its instruction counts in the program."""

    ensemble: Ensemble
    features: Array  # the slot of each feature
    features_ready: int = 0  # the number of instructions after which the features are computed
    unsorted: int = 0
    score: int = 0
    score_ready: int = 0
    outputs: int = 0
    forest: int | None = None
    # By estimator index: the first slot of each non-tree estimator's value, and each member's layout.
    values: dict[int, int] = field(default_factory=dict)
    nested: dict[int, EnsembleLayout] = field(default_factory=dict)
    # The members among the derived features.
    members: list[tuple[Member, EnsembleLayout]] = field(default_factory=list)

    @cached_property
    def weights(self) -> Floats:
        return np.array([estimator.weight for estimator in self.ensemble.estimators], float)

    @cached_property
    def tree_starts(self) -> Array:
        bodies = [estimator.body for estimator in self.ensemble.estimators]
        return np.cumsum([0, *(len(body) if isinstance(body, tuple) else 0 for body in bodies)])


class ProgramCompiler:
    def __init__(self, n_features: int) -> None:
        self.builder = ProgramBuilder(n_features + 1)
        self.forests: list[TreeGroup] = []
        self._offset = n_features

    def compile_ensemble(self, ensemble: Ensemble, slots: Array) -> EnsembleLayout:
        """Emit the instructions of `ensemble`, whose input features are in `slots`, and return its layout."""
        builder, layout, width = self.builder, EnsembleLayout(ensemble, slots), len(ensemble.base)
        n_ready = len(slots)
        layout.features = np.append(slots, np.empty(sum(derived.width for derived in ensemble.derived), int))
        for derived in ensemble.derived:
            first = self._compile_derived(derived, layout.features[:n_ready], layout)
            layout.features[n_ready : n_ready + derived.width] = range(first, first + derived.width)
            n_ready += derived.width
        layout.features_ready = len(builder.ops)
        if ensemble.rule == "weighted_median":
            count = len(ensemble.estimators)
            start = builder.emit(START, count, floats=[np.zeros(count)])
            self._add_estimators(layout, start, separate=True)
            score = builder.emit(MEDIAN, 1, source=start, count=count, scratch=count, floats=[layout.weights])
        else:
            score = builder.emit(
                START, width, source=self._offset, count=ensemble.link == "exp", floats=[ensemble.base]
            )
            self._add_estimators(layout, score, separate=False)
        layout.unsorted = score
        if ensemble.quantiles:
            score = builder.emit(SORT, width, source=score, count=width, scratch=width)
        layout.score = layout.outputs = score
        layout.score_ready = len(builder.ops)
        if ensemble.link != "identity" or ensemble.scale != 1:
            opcode = LINK_OPS[ensemble.link]
            layout.outputs = builder.emit(
                opcode, ensemble.n_outputs, source=score, count=width, scalar=ensemble.scale
            )
        elif width > 1 and not ensemble.quantiles:
            layout.outputs = builder.emit(CLAMP, width, source=score, count=width)
        return layout

    def _compile_derived(self, derived: Derived, slots: Array, layout: EnsembleLayout) -> int:
        if isinstance(derived, DatePart):
            return emit_date_part(self.builder, derived, slots)
        if isinstance(derived, NonZero):
            return self.builder.emit(NON_ZERO, 1, source=slots[derived.source], scalar=derived.tolerance)
        if isinstance(derived, CategoryTable):
            return emit_table(self.builder, derived, slots)
        inner, value = self._compile_member(derived, slots)
        layout.members.append((derived, inner))
        return value

    def _compile_member(self, member: Member, slots: Array) -> tuple[EnsembleLayout, int]:
        inner, count = self.compile_ensemble(member.ensemble, slots), member.ensemble.n_outputs
        value = inner.outputs
        if member.reading != "output":
            value = self.builder.emit(
                READING_OPS[member.reading], count, source=value, count=count, scalar=member.floor
            )
        if member.mixing is not None:
            value = self.builder.emit(MIX, member.width, source=value, count=count, floats=[member.mixing])
        return inner, value

    def _add_estimators(self, layout: EnsembleLayout, first: int, *, separate: bool) -> None:
        """Emit the sum of the weighted values into the slots from `first`; if `separate`, use one slot each."""
        builder, slots, width = self.builder, layout.features, len(layout.ensemble.base)
        terms: list[WeightedTree] = []
        for index, estimator in enumerate(layout.ensemble.estimators):
            body = estimator.body
            target, weight = (first + index, 1.0) if separate else (first, estimator.weight)
            if isinstance(body, Member):
                layout.nested[index], value = self._compile_member(body, slots)
            elif isinstance(body, Linear):
                value = emit_linear(builder, body, slots)
            elif isinstance(body, Neighbors):
                value = emit_neighbors(builder, body, slots)
            else:
                terms += (
                    WeightedTree(tree, weight, target + tree.first_output, index * width + tree.first_output)
                    for tree in body
                )
                continue
            layout.values[index] = value
            builder.emit(ADD, width, source=value, target=target, scalar=weight)
        if terms:
            layout.forest = len(self.forests)
            self.forests.append(TreeGroup(terms, slots))
            builder.emit(TREES, 0, source=layout.forest)
