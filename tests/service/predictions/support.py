"""Models built without training, and the invariants that every prediction response must satisfy."""

import numpy as np
from prometheus_client.parser import text_string_to_metric_families

from engine.formats import native
from engine.model.ensemble import Ensemble, Estimator, Model
from engine.model.schema import Column, Schema
from engine.model.tree import LEAF, SPLIT, Tree
from tests.service.harness import assert_status, make_unique_name


def make_constant_model(value, n_leaves=1, n_trees=1):
    """Return a model that predicts `value` for any x. Its balanced trees split at 0, 1, 2 and so on."""
    splits, leaves = np.zeros(n_leaves - 1, SPLIT), np.zeros(n_leaves, LEAF)
    nodes = np.arange(n_leaves - 1)
    for side, children in (("left", 2 * nodes + 1), ("right", 2 * nodes + 2)):
        splits[side] = np.where(children < len(nodes), children, ~(children - len(nodes)))
    splits["threshold"], leaves["cover"] = nodes, 1
    estimator = Estimator((Tree(splits, leaves, np.zeros((1, 1))),))
    ensemble = Ensemble("random_forest", (estimator,) * n_trees, np.array([float(value)]))
    return Model(Schema((Column("x"),), "y", "regression"), ensemble)


def import_model(client, model, name=None):
    """Import `model`, and return the new version's reference."""
    response = client.post(
        "/v1/models/import", params={"name": name or make_unique_name()}, content=native.write_file(model)
    )
    return assert_status(response, 201)["model"]


def get_model_name(reference):
    return reference.partition(":")[0]


def set_alias(client, name, version, alias="live", **fields):
    return client.put(f"/v1/models/{name}/aliases/{alias}", json={"version": version, **fields})


def read_metric(client, name, **labels):
    families = text_string_to_metric_families(client.get("/metrics").text)
    samples = (sample for family in families for sample in family.samples)
    return sum(s.value for s in samples if s.name == name and labels.items() <= s.labels.items())


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-9, atol=1e-9)


def get_outputs(prediction):
    by_key = prediction.get("probabilities") or prediction.get("quantiles")
    return np.ravel(list(by_key.values()) if by_key else prediction["prediction"])


def assert_votes_add_up(prediction):
    """Check that the votes reproduce the prediction, at every level of nesting."""
    votes = prediction["votes"]
    estimators = votes["estimators"]
    weights, values = (np.array([e[field] for e in estimators]) for field in ("weight", "value"))
    assert [estimator["index"] for estimator in estimators] == list(range(len(estimators)))
    if votes["rule"] == "sum":
        assert_close(votes["score"], votes["base"] + weights @ values)
    else:
        upper_half = [v for v in values[:, 0] if weights[values[:, 0] <= v].sum() >= weights.sum() / 2]
        assert_close(votes["score"], [min(upper_half)])

    scaled = votes["scale"] * np.array(votes["score"])
    if votes["link"] in ("sigmoid", "softmax"):
        logits = np.append(0, scaled) if votes["link"] == "sigmoid" else scaled
        scaled = np.exp(logits - np.logaddexp.reduce(logits))
    assert_close(get_outputs(prediction), np.exp(scaled) if votes["link"] == "exp" else scaled)

    if "tally" in votes:
        voted = [to_label_key(estimator["vote"]) for estimator in estimators]
        assert votes["tally"] == {key: voted.count(key) for key in prediction["probabilities"]}
        assert_close(votes["agreement"], voted.count(to_label_key(prediction["prediction"])) / len(voted))
    for member in [*estimators, *votes.get("members", ())]:
        if "name" in member:
            assert_votes_add_up(member)


def to_label_key(label):
    return str(label).lower() if isinstance(label, bool) else str(label)
