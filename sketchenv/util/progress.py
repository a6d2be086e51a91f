"""How a long job tells its caller how far it has come."""

from collections.abc import Callable

Progress = Callable[[int, int], None]  # gets the amount of work that was just done, and the amount in all


def no_progress(amount: int, total: int) -> None:
    """The `Progress` of a caller that shows none."""
