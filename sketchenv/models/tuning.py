"""How a fine-tuned model was prompted. Its folder keeps that, so that it is tested on the same prompts."""

import json
import logging
import reprlib
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

FORMAT_VERSION = 1
TUNING_FILE = "sketchenv.json"  # in the model's folder
SETTINGS_FILE = "finetune.json"  # in the folder of the run that made it
log = logging.getLogger("sketchenv")


class Tuning(BaseModel):
    """The options under which a model was trained."""

    version: int = FORMAT_VERSION
    chat: dict[str, Any] = {}  # for ChatWrapper
    chat_template_kwargs: dict[str, Any] = {}


def tuning_of(model: Path | str) -> Tuning:
    """What the folder of a `model` keeps. Any other model has no options."""
    folder = Path(model).resolve()
    file = folder / TUNING_FILE
    if not file.is_file() and folder.name == "model":  # release 0.2 kept GRPO's options only in the run's settings
        file = folder.parent / SETTINGS_FILE
    if not file.is_file():
        return Tuning()
    try:
        tuning = Tuning.model_validate(json.loads(file.read_bytes()))
    except (json.JSONDecodeError, UnicodeDecodeError, ValidationError) as error:
        raise ValueError(f"{file} is damaged: {error}") from error
    if tuning.version > FORMAT_VERSION:
        raise ValueError(f"{file} has format version {tuning.version}, which needs a newer sketchenv")
    return tuning


def chat_for_testing(agent: str, given: dict[str, Any], begun_with: dict[str, Any] | None) -> dict[str, Any]:
    """The chat options of a run: those `given`, over those that the `agent` was tuned with. It says what it does.

    A run that is continued gains no option that it was not `begun_with`.
    """
    provider, _, model = agent.partition(":")
    tuning = tuning_of(model) if provider == "transformers" else Tuning()
    chat = {name: value for name, value in tuning.chat.items() if begun_with is None or name in begun_with} | given
    kept = {name: value for name, value in tuning.chat.items() if chat.get(name) == value}
    if kept:
        log.warning("%s plays with the chat options that it was tuned with: %s.", agent, _listed(kept))
    if lost := {name: value for name, value in tuning.chat.items() if name not in kept}:
        log.warning("%s was tuned with %s, and this run has other chat options.", agent, _listed(lost))
    if tuning.chat_template_kwargs:
        options = _listed(tuning.chat_template_kwargs)
        log.warning("Its chat template gets %s as in tuning, unless --extra chat_template_kwargs differs.", options)
    return chat


def _listed(options: dict[str, Any]) -> str:
    return ", ".join(f"{name}={reprlib.repr(value)}" for name, value in options.items())
