"""An image model, which answers by drawing on the page."""

from collections.abc import Iterator, Mapping
from string import Template
from typing import Any

import numpy as np
from typing_extensions import override

from sketchenv.agents.llm import LLMAgent
from sketchenv.chat.messages import Message
from sketchenv.core import SketchEnv
from sketchenv.session import Session
from sketchenv.wrappers.turns import STOP

CHAT_OPTIONS = ("turns", "instruction", "upscale")  # the others concern text replies, or the pictures of a history
USUAL_TURNS = 1
PROMPT = (
    "Do this task by drawing on the picture, which is the page.\n\n$task\n\n"
    "Draw with a dark blue pen, in plain solid lines. Change nothing else: keep all that is on the page exactly where "
    "it is, and do not redraw, crop, move or restyle it. Add no caption and no border."
)
AGAIN = "What was kept of your earlier drawing is on the page, and stays. Draw only what is still missing."
# Whole phrases, because a task may itself be about the word "undo", or a picture of a submit button.
TALK_OF_TOOLS = (
    ", then submit",
    ", until you undo it",
    ", unless you undo it",
    " A point or two for each bend is enough.",
)


def chat_for_image_model(chat: Mapping[str, Any]) -> dict[str, Any]:
    """The `chat` options with an image model's default. Raises ValueError for one that it would ignore."""
    if unused := sorted(chat.keys() - CHAT_OPTIONS):
        raise ValueError(
            f"an image model gets one page and gives one picture, so leave out the chat option {unused[0]}. "
            f"It takes {', '.join(CHAT_OPTIONS)}"
        )
    return {**chat, "turns": USUAL_TURNS if chat.get("turns") is None else chat["turns"]}


class ImageAgent(LLMAgent):
    """A model that is sent the present page and the task in words. The picture that it gives back is played."""

    may_run_code = False

    @override
    def check(self, env: SketchEnv) -> None:
        if not env.dialogue.read_picture:
            raise ValueError(
                f"an image model answers with a picture, which {env.spec.id if env.spec else 'this env'} cannot read. "
                "Choose envs that are drawn on with a pen, such as Easel-Maze-v1"
            )

    @override
    def moves(self, session: Session, seed: int) -> Iterator[Any]:
        while session.env.running:  # outside a run, nothing else may limit the turns
            has_a_turn = session.chat.turns_taken < (session.chat.options.turns or USUAL_TURNS)
            yield self.take_turn(session, session.turn_key) if has_a_turn else STOP

    @override
    def prompt(self, session: Session) -> list[Message]:
        env, chat = session.env, session.chat
        usual = Template(PROMPT).substitute(task=env.instruction())
        texts = [Template(chat.options.instruction).safe_substitute(instruction=_without_tools(usual))]
        if chat.turns_taken:
            feedback = session.info.get("feedback", "")
            texts += [AGAIN, feedback and f"Your last picture was read as pen strokes. {_without_tools(feedback)}"]
        page = [part for part in env.situation() if isinstance(part, np.ndarray)][-1]
        return [chat.as_message(["\n\n".join(filter(None, texts)), page])]


def _without_tools(text: str) -> str:
    for phrase in TALK_OF_TOOLS:
        text = text.replace(phrase, "")
    return text
