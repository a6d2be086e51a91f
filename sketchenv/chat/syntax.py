"""Parses a model's text as Python, and never runs it."""

import ast
import warnings

_SOURCE = "<reply>"

# Python warns of such text as "2or 3", which is not the user's to fix. `catch_warnings` is not safe on threads.
warnings.filterwarnings("ignore", module=_SOURCE)


def parse_statements(text: str) -> ast.Module:
    """The syntax tree of the statements in `text`. Other text raises SyntaxError."""
    return ast.parse(text, _SOURCE)


def parse_expression(text: str) -> ast.expr:
    """The syntax tree of the one expression in `text`. Other text raises SyntaxError."""
    return ast.parse(text, _SOURCE, mode="eval").body
