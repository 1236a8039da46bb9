"""The registry of losses, keyed by the value of the `loss` parameter."""

from engine.losses.classes import ExponentialLoss, LogLoss
from engine.losses.loss import Loss
from engine.losses.ranking import LambdaRank
from engine.losses.robust import AbsoluteError, Huber, Pinball
from engine.losses.squared import SquaredError
from engine.losses.tweedie import Gamma, Poisson, Tweedie

LOSSES: dict[str, type[Loss]] = {
    "squared_error": SquaredError,
    "absolute_error": AbsoluteError,
    "huber": Huber,
    "quantile": Pinball,
    "poisson": Poisson,
    "gamma": Gamma,
    "tweedie": Tweedie,
    "log_loss": LogLoss,
    "exponential": ExponentialLoss,
    "lambdarank": LambdaRank,
}
