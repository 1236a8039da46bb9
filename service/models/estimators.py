"""Lookup of estimators and nested members, and the names of their features."""

from collections.abc import Sequence

from engine.model.derived import CategoryTable, DatePart, NonZero
from engine.model.ensemble import Derived, Ensemble, Member, Model
from engine.model.schema import Column
from service.core.errors import InvalidInputError, NotFoundError, suggest_similar_name


def validate_estimator_index(index: int, n_estimators: int) -> None:
    if index >= n_estimators:
        raise NotFoundError(f"There is no estimator {index}: there are {n_estimators}, counted from 0.")


def resolve_member_path(model: Model, names: Sequence[str]) -> tuple[Ensemble, list[Column]]:
    """Return the ensemble at the end of a path of member `names`, and its features."""
    ensemble = model.ensemble
    features = list_features(model.schema.columns, ensemble)
    for name in names:
        member, n_inputs = _find_member(ensemble, name, len(features))
        ensemble, features = member.ensemble, list_features(features[:n_inputs], member.ensemble)
    return ensemble, features


def _find_member(ensemble: Ensemble, name: str, n_features: int) -> tuple[Member, int]:
    """Return the member and its number of input features. A derived member gets only the features before it."""
    by_index = {
        str(index): (estimator.body, n_features)
        for index, estimator in enumerate(ensemble.estimators)
        if isinstance(estimator.body, Member)
    }
    members = list(by_index.values())
    for derived in reversed(ensemble.derived):
        n_features -= derived.width
        if isinstance(derived, Member):
            members.append((derived, n_features))
    matches = [match for match in members if match[0].name == name]
    if len(matches) > 1:
        raise InvalidInputError(f"{len(matches)} members are named {name!r}. Give the index of one instead.")
    if match := matches[0] if matches else by_index.get(name):
        return match
    known = {member.name for member, _ in members}
    raise NotFoundError(
        f"There is no member {name[:200]!r} here. {suggest_similar_name(name, sorted(known))}"
    )


def list_features(inputs: Sequence[Column], ensemble: Ensemble) -> list[Column]:
    """Return the ensemble's `inputs`, followed by the features that it derives."""
    features = list(inputs)
    for derived in ensemble.derived:
        had_missing = (
            features[derived.source].had_missing
            if isinstance(derived, DatePart)
            else isinstance(derived, NonZero)
        )
        features += [
            Column(name, had_missing=had_missing) for name in _name_derived_features(derived, features)
        ]
    return features


def _name_derived_features(derived: Derived, features: Sequence[Column]) -> list[str]:
    if isinstance(derived, DatePart):
        return [f"{derived.part}({features[derived.source].name})"]
    if isinstance(derived, NonZero):
        return [f"nonzero({features[derived.source].name})"]
    if isinstance(derived, CategoryTable):
        sources = ", ".join(features[source].name for source in derived.sources)
        return [f"{name}({sources})" for name in derived.names]
    return [derived.name] if derived.width == 1 else [f"{derived.name}[{n}]" for n in range(derived.width)]
