"""Batches of envs that live in arrays. docs/architecture.md describes a step."""
