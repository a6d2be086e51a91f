"""Batches of envs that live in arrays. docs/architecture.md describes a step.

A grid's step is a few hundred microseconds for the whole batch, so `np.count_nonzero` stands in for the slower `any`.
"""
