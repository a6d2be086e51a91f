"""Keeps an env's options from being assigned once it is made.

Its arrays, spaces and records are sized by them. So `env.size = 512`, as `set_attr` does it, would be ignored in
silence or would send a kernel out of bounds.
"""

import inspect
from abc import ABCMeta
from typing import Any

from typing_extensions import override


class FixedOptions(ABCMeta):
    """Fixes the constructor's keywords, in the built-in envs, and the attributes that a class lists as `fixed`."""

    def __init__(cls, *args: Any) -> None:
        super().__init__(*args)
        own, is_built_in = vars(cls), cls.__module__.startswith("sketchenv.")
        keywords = inspect.getfullargspec(own["__init__"]).kwonlyargs if is_built_in and "__init__" in own else []
        for name in (*keywords, *own.get("fixed", ())):
            if not hasattr(cls, name):
                setattr(cls, name, _NeverStored(name))

    @override
    def __call__(cls, *args: Any, **options: Any) -> Any:
        env = super().__call__(*args, **options)
        env._is_made = True
        return env


class _Fixed:
    """It has no `__get__`, so reading goes straight to the instance and costs nothing."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __set__(self, env: Any, value: Any) -> None:
        if getattr(env, "_is_made", False):
            raise AttributeError(f"{self._name} is fixed when an env is made: make another env to change it")
        vars(env)[self._name] = value


class _NeverStored(_Fixed):
    """An option, such as `size`, that no env has kept as an attribute. Reading it must not give this object."""

    def __get__(self, env: Any, owner: Any = None) -> Any:
        if env is not None and self._name not in vars(env):
            raise AttributeError(
                f"the option {self._name} is not an attribute: those that change the rules are in `settings`"
            )
        return self if env is None else vars(env)[self._name]

    @override
    def __set__(self, env: Any, value: Any) -> None:
        super().__set__(env, value)
        self.__class__ = _Fixed  # type: ignore[assignment]
