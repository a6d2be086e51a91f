"""Runs agents on envs, keeps what they did, and says how well."""

from sketchenv.evaluation.runner import evaluate
from sketchenv.evaluation.settings import RunSettings

__all__ = ["RunSettings", "evaluate"]
