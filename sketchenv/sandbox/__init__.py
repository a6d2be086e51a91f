"""Runs untrusted Python. docs/sandbox.md says what it guarantees."""

from sketchenv.sandbox.isolation import Limits, SandboxUnavailable
from sketchenv.sandbox.notebook import Notebook, Output

__all__ = ["Limits", "Notebook", "Output", "SandboxUnavailable"]
