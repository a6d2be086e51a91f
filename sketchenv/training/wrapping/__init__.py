"""The wrappers of a training run: their names, their part in previews, and how a policy plays through them."""
