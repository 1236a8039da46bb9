"""The parameters that a search varies, checked against the algorithm and the data."""

from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from engine.errors import InvalidParameterError
from engine.learners.registry import LearnerConfig, resolve
from engine.model.schema import Schema
from engine.tuning.default_spaces import GROWTH_POLICIES_BY_PARAM, Dimensions, build_default_space
from engine.tuning.distributions import ChoiceDistribution, Dimension, NumericDistribution, to_json_key
from engine.tuning.paths import ABSENT, get_path_value, set_path_value
from engine.tuning.request import MAX_TRIALS, Tune
from engine.tuning.trials import TrialParams

MAX_BOUND = 1e15
MAX_ENABLING_CHOICES = 20


class _Bounds(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False, defer_build=True)

    low: float = Field(ge=-MAX_BOUND)
    high: float = Field(le=MAX_BOUND)
    log: bool = False


class SearchSpace:
    def __init__(
        self, algorithm: str, fixed: Mapping[str, Any], tune: Tune, schema: Schema, n_rows: int
    ) -> None:
        self.algorithm, self._fixed, self._schema, self._n_rows = algorithm, dict(fixed), schema, n_rows
        self.untuned = resolve(algorithm, fixed, schema, n_rows)
        self._resolved = self.untuned.params.model_dump(mode="json")
        requested = tune.grid or tune.space
        self.is_default, self.is_grid = requested is None, tune.grid is not None
        self.dimensions = self._build_defaults() if requested is None else self._parse_dimensions(requested)
        self.initial_params = self._choose_initial_params()

    def build_config(self, point: TrialParams) -> LearnerConfig:
        """Resolve `point`. A default space's initial point maps to `untuned`, since some defaults depend on others."""
        return (
            self.untuned if self.is_default and point == self.initial_params else self._resolve_params(point)
        )

    def has_parameter(self, path: str) -> bool:
        """Return whether the parameter at `path` is fixed or searched."""
        return path in self.dimensions or self._is_fixed(path)

    def get_default(self, path: str) -> Any:
        value = get_path_value(self._resolved, path, self._resolved)
        return None if value is ABSENT else value

    def find_nearest(self, point: TrialParams) -> TrialParams:
        """Return `point` clipped to the bounds, with the default for each dimension that it lacks."""
        return {
            path: dimension.find_nearest(point.get(path, self.get_default(path)))
            for path, dimension in self.dimensions.items()
        }

    def drop_inapplicable(self, point: TrialParams) -> TrialParams:
        """Return `point` without the parameters that do not apply to its growth policy."""
        if not self.is_default or self.algorithm != "gradient_boosting":
            return point
        growth = point.get("growth", self.get_default("growth"))
        return {
            path: value
            for path, value in point.items()
            if growth in GROWTH_POLICIES_BY_PARAM.get(path, [growth])
        }

    def _choose_initial_params(self) -> TrialParams:
        """Return the defaults, or the nearest values within the requested bounds."""
        if self.is_default:
            return self.drop_inapplicable({path: self.get_default(path) for path in self.dimensions})
        return self.find_nearest({})

    def _resolve_params(self, point: TrialParams) -> LearnerConfig:
        params = self._fixed
        for path, value in point.items():
            params = set_path_value(self.algorithm, params, path, value, self._resolved)
        return resolve(self.algorithm, params, self._schema, self._n_rows)

    def _is_fixed(self, path: str) -> bool:
        return get_path_value(self._fixed, path, self._resolved) is not ABSENT

    def _find_error(self, point: TrialParams) -> str | None:
        try:
            self._resolve_params(point)
        except InvalidParameterError as error:
            return str(error)
        return None

    def _build_defaults(self) -> Dimensions:
        """Return the default space without the parameters that are fixed or that conflict with fixed ones."""
        space = build_default_space(self.algorithm, self._resolved, self._schema, self._n_rows)
        if not space:
            raise InvalidParameterError(
                f"The algorithm '{self.algorithm}' chooses its own parameters, so `tune` has nothing to search. "
                "Give it more time in params.seconds, or tune another `algorithm`, such as gradient_boosting."
            )
        free = {
            path: dimension
            for path, dimension in space.items()
            if not self._is_fixed(path)
            and not any(self._find_error({path: value}) for value in dimension.extremes)
        }
        if not free:
            raise InvalidParameterError(
                f"`params` fixes all that `tune` would search: {', '.join(space)}. "
                "Leave some of them out, or give `tune` a 'space'."
            )
        return free

    def _parse_dimensions(self, requested: Mapping[str, Any]) -> Dimensions:
        dimensions = {}
        for path, spec in requested.items():
            if self._is_fixed(path):
                raise self._build_error(path, "It is also fixed in `params`. Leave it out of one of them.")
            if path == "quantiles":
                raise self._build_error(
                    path, "Scores at other levels cannot be compared. Fix it in `params`."
                )
            if inner := next((other for other in requested if other.startswith(f"{path}.")), None):
                raise self._build_error(path, f"It holds '{inner:.80}'. Search only one of them.")
            dimensions[path] = self._parse_dimension(path, spec)
        # A value may be valid only with another choice, as top_rate is only with sampling goss.
        enabling_choices = [
            {path: value}
            for path, dimension in dimensions.items()
            for value in dimension.extremes
            if isinstance(value, str)
        ][:MAX_ENABLING_CHOICES]
        for path, dimension in dimensions.items():
            for value in dimension.extremes:
                message = self._find_error({path: value})
                if message and all(self._find_error(other | {path: value}) for other in enabling_choices):
                    raise self._build_error(path, message)
        return dimensions

    def _parse_dimension(self, path: str, spec: Any) -> Dimension:
        values = spec["choices"] if isinstance(spec, dict) and set(spec) == {"choices"} else spec
        if isinstance(values, list):
            if not 1 <= len(values) <= MAX_TRIALS:
                raise self._build_error(path, f"It has {len(values)} choices. List 1 to {MAX_TRIALS:,}.")
            if len(set(map(to_json_key, values))) < len(values):
                raise self._build_error(path, "It lists a value twice.")
            return ChoiceDistribution(tuple(values))
        try:
            bounds = _Bounds.model_validate(spec)
        except ValidationError:
            raise self._build_error(
                path,
                'Give a list of choices, or a range such as {"low": 0.01, "high": 1, "log": true}, '
                f"with bounds up to {MAX_BOUND:g}.",
            ) from None
        if bounds.low >= bounds.high:
            raise self._build_error(path, "'low' must be below 'high'. To fix a value, put it in `params`.")
        if bounds.log and bounds.low <= 0:
            raise self._build_error(path, "On a log scale 'low' must be above 0.")
        # Bounds of 0 and 10 mean integers for a depth, but not for a penalty.
        if bounds.low.is_integer() and bounds.high.is_integer() and self._is_integer_only(path, bounds.high):
            return NumericDistribution(int(bounds.low), int(bounds.high), bounds.log, is_integer=True)
        return NumericDistribution(bounds.low, bounds.high, bounds.log)

    def _is_integer_only(self, path: str, bound: float) -> bool:
        float_error = self._find_error({path: bound})
        return float_error is not None and float_error != self._find_error({path: int(bound)})

    def _build_error(self, path: str, message: str) -> InvalidParameterError:
        return InvalidParameterError(
            f"In tune.{'grid' if self.is_grid else 'space'}, '{path:.200}': {message}"
        )
