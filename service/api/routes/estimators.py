"""Listing a model's estimators, and looking inside one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Annotated, Any

from fastapi import Query

from engine.model.baselines import Linear
from engine.model.ensemble import Estimator
from engine.model.schema import Column, Label
from service.api.dependencies import Index, Members, Paging, Ref
from service.api.routing import create_router, require_scope
from service.core.errors import InvalidInputError, NotFoundError
from service.core.pagination import Page
from service.database.connection import begin_read_transaction
from service.models import repository
from service.models.estimators import resolve_member_path, validate_estimator_index
from service.models.publishing import summarize_estimator
from service.models.schemas import EstimatorDetail, EstimatorPage, EstimatorSummary, Rule, Term
from service.models.trees import TreeFormatter

router = create_router("/v1/models/{ref}/estimators", "Models")

MAX_NODES = 100_000


@dataclass(frozen=True)
class LoadedEstimator:
    ref: str
    estimator: Estimator
    features: Sequence[Column]
    classes: Sequence[Label]

    def build_tree_formatters(self) -> list[TreeFormatter]:
        trees = self.estimator.body if isinstance(self.estimator.body, tuple) else ()
        return [TreeFormatter(index, tree, self.features, self.classes) for index, tree in enumerate(trees)]


@router.get("", dependencies=[require_scope("train")])
def list_estimators(ref: Ref, page: Paging, member: Members) -> EstimatorPage:
    """List a model's estimators.

    In the order of a prediction's votes.
    """
    with begin_read_transaction() as connection:
        version = repository.get_version(connection, ref)
        if member:
            inner = resolve_member_path(repository.load_model(connection, version), member)[0].estimators
            total = len(inner)
            indices, cursor = page.get_index_range(total)
            rows: Sequence[Mapping[Any, Any]] = [summarize_estimator(inner[index]) for index in indices]
        else:
            total = version.n_estimators
            indices, cursor = page.get_index_range(total)
            rows = repository.list_estimator_rows(connection, version, indices)
    items = [
        EstimatorSummary(index=index, **row, **row["facts"]) for index, row in enumerate(rows, indices.start)
    ]
    return EstimatorPage(items=items, next=cursor, total=total)


@router.get("/{index}", dependencies=[require_scope("train")])
def get_estimator(
    ref: Ref,
    index: Index,
    member: Members,
    max_depth: Annotated[int | None, Query(ge=0, description="Leave out the nodes below this depth.")] = None,
    tree: Annotated[int | None, Query(ge=0, description="Only this one of its trees, from 0.")] = None,
    root: Annotated[int, Query(ge=0, description="Only the node with this id, and those below it.")] = 0,
) -> EstimatorDetail:
    """Read an estimator.

    Its nodes or terms, with the names of columns and categories.

    422: It has too many nodes for one response.
    """
    loaded = _load_estimator(ref, index, member)
    trees = _select_trees(loaded.build_tree_formatters(), tree, root)
    all_nodes = (node for formatter in trees for node in formatter.iterate_nodes(root, max_depth))
    nodes = list(islice(all_nodes, MAX_NODES + 1))
    if len(nodes) > MAX_NODES:
        raise InvalidInputError(
            f"It has over {MAX_NODES:,} nodes. Set `max_depth`, or page through its /rules."
        )
    body, row = loaded.estimator.body, summarize_estimator(loaded.estimator)
    terms = _build_terms(body, loaded.features) if isinstance(body, Linear) else []
    return EstimatorDetail(model=loaded.ref, index=index, nodes=nodes, terms=terms, **row, **row["facts"])


@router.get("/{index}/rules", dependencies=[require_scope("train")])
def list_rules(ref: Ref, index: Index, page: Paging, member: Members) -> Page[Rule]:
    """Read an estimator as rules.

    For each leaf, the conditions that lead to it and its prediction.
    """
    trees = _load_estimator(ref, index, member).build_tree_formatters()
    indices, cursor = page.get_index_range(sum(len(formatter.tree.leaves) for formatter in trees))
    leaves = ((formatter, leaf) for formatter in trees for leaf in range(len(formatter.tree.leaves)))
    rules = [formatter.build_rule(leaf) for formatter, leaf in islice(leaves, indices.start, indices.stop)]
    return Page(items=rules, next=cursor)


def _load_estimator(ref: str, index: int, members: Sequence[str]) -> LoadedEstimator:
    with begin_read_transaction() as connection:
        version = repository.get_version(connection, ref)
        if members:
            model = repository.load_model(connection, version)
            ensemble, features = resolve_member_path(model, members)
            validate_estimator_index(index, len(ensemble.estimators))
            estimator = ensemble.estimators[index]
        else:
            validate_estimator_index(index, version.n_estimators)
            model = repository.load_model_header(connection, version)
            estimator = repository.load_estimator(connection, version, index)
            ensemble, features = resolve_member_path(model, ())
    return LoadedEstimator(
        version.ref, estimator, features, model.schema.classes if ensemble.independent else ()
    )


def _select_trees(trees: list[TreeFormatter], tree_index: int | None, root: int) -> list[TreeFormatter]:
    if tree_index is not None:
        if tree_index >= len(trees):
            raise NotFoundError(
                f"There is no tree {tree_index}: the estimator has {len(trees)}, counted from 0."
            )
        trees = [trees[tree_index]]
    for formatter in trees:
        if root >= formatter.n_nodes:
            raise NotFoundError(
                f"Tree {formatter.tree_index} has no node {root}: it has {formatter.n_nodes}, counted from 0."
            )
    return trees


def _build_terms(linear: Linear, features: Sequence[Column]) -> list[Term]:
    terms = []
    for term, feature in enumerate(linear.features):
        values = linear.category_values[linear.category_starts[term] : linear.category_starts[term + 1]]
        terms.append(
            Term(
                feature=features[feature].name,
                centre=linear.centres[term],
                slope=linear.slopes[term].tolist(),
                categories=dict(zip(features[feature].categories, values.tolist(), strict=False)),
                missing=linear.missing[term].tolist(),
            )
        )
    return terms
