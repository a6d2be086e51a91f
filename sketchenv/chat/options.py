"""How an env is shown to a model: the options of `ChatWrapper`."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from sketchenv.util.options import Options, Served, Whole

MAX_SERVED_EXAMPLES, MAX_SERVED_PROMPT = 8, 20_000
MAX_CALLS, MAX_TURNS = 1024, 10_000
Sketches = Literal["shown", "given", "uninked", "blank", "none"]


def _expands_little(prompt: str) -> str:
    if len(re.findall(r"\$\{?(?:tools|instruction)", prompt)) > 2:
        raise ValueError("a prompt can use $tools or $instruction at most twice")
    return prompt


_SERVED_PROMPT = Served(Annotated[str, Field(max_length=MAX_SERVED_PROMPT), AfterValidator(_expands_little)])


class ChatOptions(Options):
    """What `ChatWrapper` takes, and so also `--chat KEY=VALUE` and every argument named `chat`."""

    option_noun = "chat option"

    history: Annotated[Whole | None, Served(int)] = Field(default=None, ge=0)
    """How many earlier turns to show. The default is the env's own, which is its paper's."""
    calls: Annotated[Whole | None, Served()] = Field(default=None, ge=1, le=MAX_CALLS)
    """The most moves of one reply, which are played in order until one is refused. Over 1, the ink envs offer the tool
    `path`. The default is the env's own, which for the papers' envs is 1."""
    zoom: Annotated[bool | None, Served()] = None
    """Gives a picture env the tool `zoom`, which spends no step. The default is the env's own: off for the papers'."""
    turns: Annotated[Whole | None, Served()] = Field(default=None, ge=1, le=MAX_TURNS)
    """The most replies, after which the episode is scored as it stands. The default is the env's own. For the papers'
    envs that is the budget, or twice that with `zoom`."""
    few_shot: Annotated[Whole, Served(Annotated[int, Field(le=MAX_SERVED_EXAMPLES)])] = Field(default=0, ge=0, le=32)
    """How many worked examples to show first, up to 32: training tasks of the same level, as the expert plays them."""
    upscale: Annotated[Whole, Served(int)] = Field(default=1, ge=1)
    """Repeats each pixel of every picture this many times, except in the views that `zoom` adds."""
    show_score: Annotated[bool, Served()] = False
    """Tells the model its score after each step, which the papers do not."""
    explain_score: Annotated[bool, Served()] = False
    """Tells the model how a painting is scored, which the paper does not."""
    images: Annotated[Literal["separate", "joined"], Served()] = "separate"
    """Either "separate", or "joined" into one picture a request, for servers that take no more."""
    sketches: Annotated[Sketches, Served()] = "shown"
    """Either "shown", or else the pictures after the first turn's are "blank" or there are "none". "uninked" hides only
    the model's own strokes. "given" also shows a question's standard sketch, unasked."""
    blind: Annotated[bool, Served()] = False
    """Makes every picture white, the task's own too, to measure what the words alone give."""
    native_tools: Annotated[bool, Served()] = False
    """Offers the tools through the provider's API, and not in the prompt. Earlier turns are still shown as text."""
    system_prompt: Annotated[str | None, _SERVED_PROMPT] = None
    """Replaces the default. `$tools` stands for the tools' descriptions. An empty one sends no system message."""
    instruction: Annotated[str, _SERVED_PROMPT] = "$instruction"
    """Replaces the env's statement of the task. `$instruction` stands for that one, and `$tools` is as above."""
    turn_prompt: Annotated[str | None, _SERVED_PROMPT] = None
    """Ends each turn, in place of "Turn $turn of $turns." It may also use `$steps`, those spent so far, and
    `$budget`."""

    @model_validator(mode="after")
    def _examples_fit(self) -> Self:
        if self.few_shot and self.images == "joined":
            raise ValueError("few_shot sends its examples' pictures too: leave out images=joined")
        return self
