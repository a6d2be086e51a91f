"""Runs agents on envs, keeps what they did, and says how well."""

from sketchenv.evaluation.forecasts import forecast
from sketchenv.evaluation.regrets import regret
from sketchenv.evaluation.runner import evaluate
from sketchenv.runs.settings import RunSettings

__all__ = ["RunSettings", "evaluate", "forecast", "regret"]
