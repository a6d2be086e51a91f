"""Wrappers that work on every env."""
