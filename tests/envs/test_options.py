"""An option is declared once, and all else follows from that."""

from typing import Annotated

import gymnasium as gym
import pytest
from fastapi.testclient import TestClient
from pydantic import Field

from sketchenv.envs.grid.navigation import NavigationEnv
from sketchenv.runs.suites import unused_options
from sketchenv.serve.app import build_app
from sketchenv.serve.catalogue import catalogue_of
from sketchenv.serve.limits import ServerLimits
from sketchenv.serve.store import SessionStore
from sketchenv.util.options import Served, Whole

WALK, DECLARED, PLAIN = "VisuoThink-Navigation-v0", "Declared-v0", "Plain-v0"


class Declared(NavigationEnv):
    class Options(NavigationEnv.Options):
        hints: Annotated[Whole, Served()] = Field(default=0, ge=0, le=3)
        log: str = ""
        side: int | None = None  # declared again, without the mark


class Plain(NavigationEnv):
    def __init__(self, hints=0, **common):
        self.hints, self.size, self.budget, self.steps = hints, 7, 3, 0
        super().__init__(settings={"hints": hints}, **common)
        self.settings["size"] = self.shape[0]


@pytest.fixture(autouse=True)
def registered():
    gym.register(DECLARED, entry_point=Declared), gym.register(PLAIN, entry_point=Plain)
    yield
    del gym.registry[DECLARED], gym.registry[PLAIN]


def test_a_declared_option_is_checked_and_fixed():
    for bad in (4, True, 1.0, "1"):
        with pytest.raises(ValueError, match="hints must be a whole number from 0 to 3"):
            gym.make(DECLARED, hints=bad)
    with pytest.raises(AttributeError, match="hints is fixed"):
        gym.make(DECLARED, hints=3).unwrapped.hints = 1


@pytest.mark.parametrize("env_id", [DECLARED, PLAIN])
def test_an_option_of_either_kind_is_listed_and_goes_to_the_env_that_has_it(env_id):
    with pytest.raises(TypeError, match=r"no option hint; .* gamma, hints, holdout, level"):
        gym.make(env_id, hint=1)
    assert unused_options([env_id, WALK], ["hints", "size"]) == {env_id: [], WALK: ["hints"]}


def test_a_server_takes_just_the_options_that_their_env_marks():
    app = build_app(catalogue_of(f"{DECLARED},{WALK}", {}), SessionStore(ServerLimits()))
    with TestClient(app, base_url="http://127.0.0.1") as http:

        def status(env_id, **options):
            return http.post("/sessions", json={"env_id": env_id, "options": options}).status_code

        assert (status(DECLARED, hints=3), status(WALK, side=9)) == (201, 201)
        refused = status(DECLARED, hints=4), status(DECLARED, log="x"), status(DECLARED, side=9), status(WALK, hints=1)
        assert set(refused) == {422}
        listed = http.get("/openapi.json").json()["components"]["schemas"]["EnvOptions"]["properties"]
    assert ("hints" in listed, "log" in listed, "tasks" in listed) == (True, False, False)


def test_a_plain_subclass_can_assign_attributes_and_add_settings():
    env = gym.make(PLAIN, hints=2, level=[1, 9]).unwrapped
    env.settings["extra"] = 1
    for task in (0, 1):
        env.reset(options={"task": task})
        assert (env.settings["hints"], env.settings["extra"], env.settings["budget"]) == (2, 1, env.budget)
    with pytest.raises(AttributeError, match="budget is fixed"):
        env.budget = 5
