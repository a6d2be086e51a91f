"""Painting's tensor batch. docs/gpu.md describes it for users. This file imports no torch, for the workers' sake."""
