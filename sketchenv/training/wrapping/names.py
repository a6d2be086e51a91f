"""Turns wrappers, as a user gives them, into what a checkpoint stores, and that into wrapped envs."""

import ast
import copy
import functools
import json
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

import gymnasium as gym
from gymnasium.vector import VectorWrapper

from sketchenv import wrappers as ours
from sketchenv.training.trust import WRAPPERS
from sketchenv.util.secrets import without_credentials

BUILT_IN = {
    name: each
    for module in (gym.wrappers, ours)
    for name, each in vars(module).items()
    if isinstance(each, type) and issubclass(each, gym.Wrapper | VectorWrapper)
}
_RECORDS = "it would also write at every test. To see a policy's episodes, use `sketchenv eval`"
REFUSED = {
    VectorWrapper: "tests play one env at a time. Give its form for a single env, a gymnasium.Wrapper",
    ours.ChatWrapper: "a policy plays arrays, and no text",
    ours.Curriculum: "a test must keep its level. Use --curriculum",
    ours.RecordEpisodes: _RECORDS,
    gym.wrappers.RecordVideo: _RECORDS,
    gym.wrappers.HumanRendering: "training shows no window",
    gym.wrappers.Autoreset: "training and tests reset the env themselves",
    gym.wrappers.NormalizeObservation: "the checkpoint would not keep its statistics. Scale by fixed numbers",
}
USAGE = 'A wrapper is Name, module:Class, or either with named arguments, as in "MultiStroke(count=4)"'
JSON_WORDS = {"true": True, "false": False, "null": None}
_given_classes: dict[str, type] = {}  # to `train` in this process. One that a function defines cannot be imported


class Named(TypedDict):
    """A wrapper as a checkpoint stores it. The `options` are its keyword arguments, as JSON values."""

    name: str
    options: dict[str, Any]


def read_wrappers(given: Any) -> list[Named]:
    """The wrappers that a user has `given`, in any form that `train` takes. Their names are trusted from now on."""
    return [_read(each) for each in (given if isinstance(given, list | tuple) else [given])]


def _read(given: Any) -> Named:
    kind, options = _split(given)
    if isinstance(kind, str):
        kind, written = _parse(kind)
        options = written | options
        if "<locals>" not in kind:  # its module may have been loaded anew
            _given_classes.pop(kind, None)
    found = _checked(_find(kind) if isinstance(kind, str) else kind)
    name = found.__name__
    if BUILT_IN.get(name) is not found:
        name = kind if isinstance(kind, str) else f"{found.__module__}:{found.__qualname__}"
        if not isinstance(kind, str):
            _given_classes[name] = found
        WRAPPERS.trust(name)
        if name.startswith("__main__:"):
            warnings.warn(f"only this process can test a run with {name}: move that class to a module", stacklevel=1)
    try:
        stored = json.loads(json.dumps(options, allow_nan=False))
    except (TypeError, ValueError) as error:
        problem = f"the checkpoint keeps the arguments of {name}, so they must be numbers, text, or lists or dicts"
        raise ValueError(f"{problem} of those ({error}). Write a subclass that supplies the others") from error
    if without_credentials(stored) != stored:
        raise ValueError(f"the checkpoint would keep a credential in the arguments of {name}: let the class read it")
    return Named(name=name, options=stored)


def _split(given: Any) -> tuple[Any, dict[str, Any]]:
    """A name or a class, and its options."""
    match given:
        case {"name": kind, **rest} if rest.keys() <= {"options"} and isinstance(rest.get("options", {}), Mapping):
            return kind, dict(rest.get("options", {}))  # type: ignore[call-overload]
        case [kind, Mapping() as options]:
            return kind, dict(options)
        case functools.partial(args=()):
            return given.func, given.keywords
        case Mapping():
            raise ValueError(f"a wrapper's table has a name, and its arguments in a table options, not {given!r}")
    return given, {}


def _parse(text: str) -> tuple[str, dict[str, Any]]:
    """The name and the arguments of "Name(key=value, ...)". Nothing is evaluated."""
    name, bracket, rest = text.partition("(")
    try:
        match ast.parse(f"call({rest if bracket else ')'}", mode="eval").body:
            case ast.Call(func=ast.Name(), args=[], keywords=keywords):
                options = {each.arg: _literal(each.value) for each in keywords if each.arg}
                if len(options) == len(keywords):
                    return name.strip(), options
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        pass
    raise ValueError(f"cannot read the wrapper {text!r}. {USAGE}. Text among the arguments needs quotes")


def _literal(node: ast.expr) -> Any:
    return JSON_WORDS[node.id] if isinstance(node, ast.Name) and node.id in JSON_WORDS else ast.literal_eval(node)


def _find(name: str) -> Any:
    if ":" in name:
        return _given_classes.get(name) or WRAPPERS.load(name)
    if name not in BUILT_IN:
        raise ValueError(f"neither sketchenv.wrappers nor gymnasium.wrappers has {name!r}. {USAGE}")
    return BUILT_IN[name]


def _checked(found: Any) -> type:
    if not (isinstance(found, type) and issubclass(found, gym.Wrapper | VectorWrapper)):
        raise ValueError(f"a wrapper is a subclass of gymnasium.Wrapper, which the checkpoint names, not {found!r}")
    for kind, cause in REFUSED.items():
        if issubclass(found, kind):
            raise ValueError(f"{found.__name__} cannot be a wrapper of a run: {cause}")
    return found


def class_of(wrapper: Named) -> type:
    """The class of a stored `wrapper`. Raises ValueError if it is a user's, and is not trusted."""
    WRAPPERS.require_trusted(wrapper["name"])
    return _checked(_find(wrapper["name"]))


def wrapped(env: Any, wrappers: Sequence[Named]) -> gym.Env[Any, Any]:
    """The `env` in the `wrappers`, of which the first is innermost. Raises ValueError."""
    for wrapper in wrappers:
        kind = class_of(wrapper)
        try:
            env = kind(env, **copy.deepcopy(wrapper["options"]))
        except (TypeError, ValueError, AssertionError, gym.error.DependencyNotInstalled) as error:
            raise ValueError(f"cannot make the wrapper {described([wrapper])}: {error}") from error
    return env


def described(wrappers: Sequence[Named]) -> str:
    """The `wrappers` as `--wrapper` takes each."""

    def text_of(wrapper: Named) -> str:
        arguments = ", ".join(f"{key}={value!r}" for key, value in wrapper["options"].items())
        return f"{wrapper['name']}({arguments})" if arguments else wrapper["name"]

    return ", ".join(map(text_of, wrappers))
