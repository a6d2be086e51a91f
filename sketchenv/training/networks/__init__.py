"""The network that `ppo`, `sac` and `imitate` train: features of the picture, and a head for the actions."""
