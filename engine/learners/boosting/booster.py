"""The state of a gradient boosting model during training."""

import math
from typing import Self

import numpy as np

from engine.arrays import Floats, Ints
from engine.growing.histogram.growth import grow_tree
from engine.growing.histogram.state import DEPTHWISE, LEAFWISE, OBLIVIOUS, GrowerConfig, TreeInputs
from engine.growing.monotone import enforce_monotone
from engine.kernels.direct import get_address
from engine.learners.boosting.executor import BoostingExecutor
from engine.learners.boosting.features import BinnedFeatures
from engine.learners.boosting.output_buffers import create_output_buffers, extract_trees
from engine.learners.boosting.params import BoostingParams
from engine.learners.boosting.rounds import add_steps
from engine.learners.boosting.sampling import GossSampler
from engine.learners.boosting.state import FIRST_LEAF, BoostingConfig, RowBuffers, RowSamplingConfig
from engine.learners.context import Context
from engine.losses.loss import LineSearchLoss, Loss, SmoothLoss
from engine.model.ensemble import Ensemble, Estimator
from engine.model.tree import Tree

ALGORITHM = "gradient_boosting"
GROWTH_POLICIES = {"leafwise": LEAFWISE, "depthwise": DEPTHWISE, "oblivious": OBLIVIOUS}


class Booster:
    """Adds rounds and maintains the raw predictions of all rows, including zero-weight rows, which it does not fit."""

    def __init__(
        self, features: BinnedFeatures, loss: Loss, params: BoostingParams, eval_rows: Ints, context: Context
    ) -> None:
        self._features, self._loss, self._params = features, loss, params
        self._base, self._rounds = loss.start(), list[tuple[Tree, ...]]()
        self._rows = self._create_row_buffers(eval_rows)
        weights, top_rate, other_rate = loss.targets.weights, params.top_rate, params.other_rate
        self._goss = GossSampler(weights, top_rate, other_rate) if top_rate and other_rate else None
        self._has_python_gradients = self._goss is not None or not isinstance(loss, SmoothLoss)
        self._renews_leaves = isinstance(loss, LineSearchLoss) or bool(params.monotone_constraints)

        n_inputs = _round_fraction(params.colsample_bytree, int(features.matrix.segments["input"].max()) + 1)
        self._executor = BoostingExecutor(
            features.matrix, self._configure_grower(n_inputs), loss.n_scores, context.threads
        )
        self._config = self._build_config(n_inputs, context.seed_for(0))
        batch = 1 if self._has_python_gradients or self._renews_leaves else self._executor.max_batch_rounds
        self._buffers = create_output_buffers(
            batch, self._rows, self._executor.workspaces[0], self._renews_leaves
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._executor.team.__exit__()

    @property
    def n_rounds(self) -> int:
        return len(self._rounds)

    @property
    def raw_prediction(self) -> Floats:
        return self._rows.raw_prediction

    def add_rounds(self, max_rounds: int) -> Floats:
        """Add 1 to `max_rounds` rounds. Return the raw predictions of `eval_rows` as [scores, rounds, rows].

        The result may be a view that the next call overwrites.
        """
        rows, config = self._rows, self._config
        if self._has_python_gradients:
            self._loss.begin_round(rows.raw_prediction)
            self._executor.team.run_on_shards(
                lambda shard: self._loss.gradients(rows.raw_prediction, rows.gradient, rows.hessian, shard)
            )
        if self._goss:
            config = config._replace(sampling=self._goss.configure_sampling(rows.gradient))
        n_rounds = self._executor.run_batch(self.n_rounds, max_rounds, config, rows, self._buffers)
        self._rounds += extract_trees(self._buffers, n_rounds)
        if not self._renews_leaves:
            return self._buffers.eval_scores[:, :n_rounds]
        for tree in self._rounds[-1]:
            self._renew_and_apply_tree(tree)
        return rows.raw_prediction[:, None, rows.eval_rows]

    def build_ensemble(self, n_rounds: int) -> Ensemble:
        return Ensemble(
            ALGORITHM,
            tuple(Estimator(trees, self._config.learning_rate) for trees in self._rounds[:n_rounds]),
            self._base,
            link=self._loss.link,
            scale=self._loss.scale,
            independent=False,
            derived=self._features.statistics,
            quantiles=tuple(self._params.quantiles or ()),
        )

    def _renew_and_apply_tree(self, tree: Tree) -> None:
        """Renew the leaf values by line search and monotone constraints, and add them to the raw predictions."""
        output, values, limit = tree.first_output, tree.values.ravel(), self._config.max_step
        raw, leaf_of_row = self.raw_prediction[output], self._buffers.leaf_of_row[output]
        if isinstance(self._loss, LineSearchLoss):
            renewed = self._loss.compute_leaf_values(
                len(values), leaf_of_row, raw, self._rows.sampled, output
            )
            np.clip(renewed, -limit, limit, out=values)
        if self._params.monotone_constraints:
            hessians = self._buffers.hessians[self._buffers.extents[0, output, FIRST_LEAF] :]
            enforce_monotone(tree.splits, self._features.directions, hessians, values)
        add_steps(raw, leaf_of_row, values, self._config.learning_rate)

    def _create_row_buffers(self, eval_rows: Ints) -> RowBuffers:
        targets = self._loss.targets
        weights = np.require(targets.weights, np.float64, ["C", "W"])
        raw_prediction = np.repeat(self._base[:, None], len(weights), axis=1)
        if targets.offset is not None:
            raw_prediction += targets.offset
        sampled = weights if self._params.subsample == 1 else np.empty_like(weights)
        gradient, hessian = np.empty_like(raw_prediction), np.empty_like(raw_prediction)
        return RowBuffers(self._loss.target, weights, sampled, raw_prediction, gradient, hessian, eval_rows)

    def _build_config(self, inputs_per_tree: int, seed: int) -> BoostingConfig:
        loss, params, rows, workspace = self._loss, self._params, self._rows, self._executor.workspaces[0]
        floats, ints = rows.weights, rows.eval_rows
        derivatives, option = 0, 0.0
        if isinstance(loss, SmoothLoss) and not self._has_python_gradients:
            example = rows.raw_prediction, rows.target, rows.gradient, rows.hessian, 0, 0, option
            derivatives, option = get_address(loss.derivatives, *example), loss.option
        return BoostingConfig(
            seed=seed,
            derivatives=derivatives,
            grow=get_address(
                grow_tree, workspace, TreeInputs(floats, floats, floats, floats, ints, ints, seed)
            ),
            loss_option=option,
            sampling=RowSamplingConfig(np.inf, float(params.subsample or 1), 1.0),
            is_weighted=params.subsample != 1 or bool((rows.weights != 1).any()),
            splits_by_gradient=params.split_gain == "gradient",
            inputs_per_tree=inputs_per_tree,
            damps_steps=loss.link == "exp",
            max_step=float(params.max_delta_step or np.inf),
            learning_rate=float(params.learning_rate or 1),
        )

    def _configure_grower(self, inputs_per_tree: int) -> GrowerConfig:
        params = self._params
        max_depth, max_leaves = params.get_tree_limits(len(self._loss.target))
        return GrowerConfig(
            growth=GROWTH_POLICIES[params.growth],
            max_depth=max_depth,
            max_leaves=max_leaves,
            is_depth_first=params.max_leaves is None,
            min_samples_leaf=params.min_samples_leaf,
            min_child_weight=float(params.min_child_weight),
            l2=float(params.reg_lambda),
            l1=float(params.reg_alpha),
            gamma=float(params.gamma),
            category_smoothing=float(params.category_smoothing),
            inputs_per_node=_round_fraction(params.colsample_bynode, inputs_per_tree),
            random_thresholds=params.random_thresholds,
            is_monotone=bool(self._features.directions.any()),
        )


def _round_fraction(fraction: float, n_items: int) -> int:
    return max(1, math.floor(fraction * n_items + 0.5))
