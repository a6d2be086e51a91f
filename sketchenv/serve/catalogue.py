"""Which envs a server offers, and how it makes one for a client."""

import logging
from collections.abc import Callable
from typing import Any

import gymnasium as gym
from fastapi import HTTPException

from sketchenv.core.code_runner import NO_CODE_RUNNER
from sketchenv.core.levels import LevelOptions
from sketchenv.core.options import EnvOptions
from sketchenv.runs.suites import class_of, envs_of, suite_of
from sketchenv.runs.tasks import check_ready, make_env
from sketchenv.serve import wire
from sketchenv.serve.footprints import check_affordable, picture_bytes
from sketchenv.serve.hosted import HostedSession
from sketchenv.session import Session
from sketchenv.wrappers import ChatWrapper

Catalogue = dict[str, dict[str, Any]]  # by id, the options that the server's owner has fixed


def catalogue_of(target: str, options: dict[str, Any]) -> Catalogue:
    """The envs that an id, a suite or a list of them names. `options` may name files and modules."""
    catalogue = {env_id: options | own for env_id, own in envs_of(target).items()}
    for env_id, fixed in catalogue.items():
        if not options and suite_of(env_id):
            continue  # ours needs no check, and may lack an extra that nobody will miss
        with make_env(env_id, fixed) as env:  # a wrong option fails now, and not for each client
            if env.judge.is_paid:
                raise ValueError("a server never calls a paid judge: leave out the option judge")
    return catalogue


def new_session_model(catalogue: Catalogue) -> type[wire.NewSession]:
    """The request for a session, with the options that a client may set for some env of the `catalogue`."""
    return wire.NewSession.with_options_of([LevelOptions, *(_options_of(env_id) for env_id in catalogue)])


def _options_of(env_id: str) -> type[EnvOptions]:
    env_class = class_of(env_id)
    return env_class.Options if env_class else EnvOptions


def open_session(
    catalogue: Catalogue, request: wire.NewSession, check_room: Callable[[int, bool], None]
) -> HostedSession:
    """A new session, reset to the task that a client's `request` names. Raises an `HTTPException` to refuse it.

    `check_room` gets its bytes and whether it runs Python, and may refuse too, before any example is played.
    """
    if request.env_id not in catalogue:  # gym.make would import the module that an id names
        raise HTTPException(404, f"this server has no such env; it has {', '.join(catalogue) or 'none to open'}")
    fixed, chosen = catalogue[request.env_id], request.options.given()
    if clashes := [name for name in fixed.keys() & chosen.keys() if fixed[name] != chosen[name]]:
        raise HTTPException(422, f"this server fixes the option {min(clashes)}")
    model = _options_of(request.env_id)
    allowed = model.served().keys() | LevelOptions.served().keys() - model.model_fields.keys()
    if unmarked := chosen.keys() - allowed:  # which another env marks
        raise HTTPException(422, f"this env has no option {min(unmarked)} that a client can set")
    try:
        env = make_env(request.env_id, {"split": "train", **chosen, **fixed})
        if env.judge.is_paid:
            raise HTTPException(403, "a server never calls a paid judge")
        check_ready(env)
        _, info = env.reset(seed=request.seed, options={"task": request.task})
        check_affordable(chat := ChatWrapper(env, **request.chat.given()))
        check_room(picture_bytes(chat), env.code_runner is not NO_CODE_RUNNER)
        session = Session(env, chat=request.chat.given())
        session.info = info
        return HostedSession(session)
    except ImportError as error:  # its install line may name the owner's folders, so only the owner is told
        logging.getLogger("sketchenv").warning("Cannot run %s: %s", request.env_id, error)
        raise HTTPException(501, "this server lacks an extra or the sandbox for that env: see its log") from None
    except (ValueError, gym.error.Error) as error:
        raise HTTPException(422, str(error)) from None
