"""The taskset `sketchenv-verifiers`. verifiers finds one only as a top-level module."""

from sketchenv.integrations.verifiers_env import RelayHarness, SketchEnv, SketchTaskset

__all__ = ["RelayHarness", "SketchEnv", "SketchTaskset"]
