"""The members of voting, stacking and blending."""

from collections import Counter
from collections.abc import Sequence
from typing import Annotated, Self

from pydantic import Field

from engine.errors import InvalidParameterError
from engine.learners.learner import LearnerParams, ResolutionContext, Spec
from engine.model.schema import Schema

MAX_MEMBERS = 32
DEFAULT_MEMBERS = ("gradient_boosting", "extra_trees", "random_forest", "linear")


class MemberSpec(Spec):
    name: Annotated[str, Field(min_length=1, max_length=100)] | None = None


Members = Annotated[list[MemberSpec], Field(min_length=1, max_length=MAX_MEMBERS)]


def resolve_members(members: list[MemberSpec], resolution: ResolutionContext) -> list[MemberSpec]:
    algorithms = Counter(member.algorithm for member in members)
    names = [
        member.name or member.algorithm + (f"_{index}" if algorithms[member.algorithm] > 1 else "")
        for index, member in enumerate(members)
    ]
    for name, count in Counter(names).items():
        if count > 1:
            raise InvalidParameterError(
                f"In 'estimators', {count} members are named '{name}'. Give each its own name."
            )
    return [
        member.model_copy(update={"name": name}).resolve_spec(resolution, f"the member '{name}'")
        for name, member in zip(names, members, strict=True)
    ]


class MembersParams(LearnerParams):
    estimators: Members = [  # noqa: RUF012
        MemberSpec.model_construct(name=algorithm, algorithm=algorithm, params={})
        for algorithm in DEFAULT_MEMBERS
    ]
    """The members, each of any algorithm. A name defaults to the algorithm's."""

    def resolve_defaults(self, resolution: ResolutionContext) -> Self:
        resolution.require_basic_task()
        return self.model_copy(update={"estimators": resolve_members(self.estimators, resolution)})

    @property
    def nested_specs(self) -> Sequence[Spec]:
        return self.estimators

    def estimate_bytes(self, n_rows: int, schema: Schema) -> int:
        return sum(member.config.params.estimate_bytes(n_rows, schema) for member in self.estimators)
