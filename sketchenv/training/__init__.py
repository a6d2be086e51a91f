"""Trains policies that play from pixels. Its modules need extras, so this one imports none."""
