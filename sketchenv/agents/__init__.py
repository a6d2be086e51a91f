"""Things that play envs."""
