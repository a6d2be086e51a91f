"""Lets `python -m sketchenv` stand for the `sketchenv` command."""

from sketchenv.cli import main

main()
