"""Runs untrusted Python. docs/sandbox.md says what it guarantees."""

from sketchenv.sandbox.isolation import SandboxLimits, SandboxUnavailable
from sketchenv.sandbox.notebook import Notebook, Output

__all__ = ["Notebook", "Output", "SandboxLimits", "SandboxUnavailable"]
