"""Generators of reference pictures. Each draws from `random.Random`, whose stream NumPy cannot change."""
