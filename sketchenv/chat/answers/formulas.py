"""Evaluates arithmetic from task files and answers. It walks the syntax tree, and runs nothing as code."""

import ast
from typing import Any

import numpy as np

from sketchenv.chat.syntax import parse_expression

MAX_LENGTH = 2000
_FUNCTIONS = {name: getattr(np, name) for name in ("sqrt", "exp", "log", "sin", "cos", "tan", "sinh", "cosh", "tanh")}
_FUNCTIONS |= {"Abs": np.abs, "abs": np.abs, "ln": np.log, "atan": np.arctan}
_OPERATORS: dict[type, Any] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
}


def calculate(formula: str, **variables: np.ndarray) -> np.ndarray:
    """The value of a `formula` for these `variables`, in floats, with NaN where it is undefined.

    Anything but arithmetic raises ValueError.
    """
    names: dict[str, Any] = {"pi": np.pi, "E": np.e, **variables}

    def value(node: ast.expr) -> Any:
        match node:
            case ast.Constant(int(number) | float(number)) if not isinstance(number, bool):
                return np.float64(number)
            case ast.Name(name) if name in names:
                return names[name]
            case ast.UnaryOp(operator, operand) if type(operator) in _OPERATORS:
                return _OPERATORS[type(operator)](value(operand))
            case ast.BinOp(left, operator, right) if type(operator) in _OPERATORS:
                return _OPERATORS[type(operator)](value(left), value(right))
            case ast.Call(ast.Name(name), [argument], []) if name in _FUNCTIONS:
                return _FUNCTIONS[name](value(argument))
        raise ValueError(f"{ast.unparse(node)!r:.40} is not arithmetic")

    if len(formula) > MAX_LENGTH:
        raise ValueError(f"a formula is at most {MAX_LENGTH} characters long")
    try:
        with np.errstate(all="ignore"):
            return value(parse_expression(formula.strip().replace("^", "**")))
    except (SyntaxError, RecursionError, OverflowError, MemoryError) as error:
        raise ValueError(f"{formula!r:.40} is not a formula") from error
