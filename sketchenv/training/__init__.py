"""Trains policies and language models. Its modules need extras, so this one imports none."""
