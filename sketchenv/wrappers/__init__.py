"""Wrappers that work on every env."""

from sketchenv.wrappers.chat import ChatWrapper

__all__ = ["ChatWrapper"]
