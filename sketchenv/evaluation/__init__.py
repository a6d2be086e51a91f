"""Runs agents on envs, keeps what they did, and says how well."""

from sketchenv.evaluation.forecasts import forecast
from sketchenv.evaluation.regrets import regret
from sketchenv.evaluation.runner import evaluate

__all__ = ["evaluate", "forecast", "regret"]
