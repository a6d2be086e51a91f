"""What travels between client and server. These classes are also the OpenAPI description."""

import base64
import io
from collections.abc import Iterable
from typing import Any, Literal, Self, Union

from PIL import Image
from pydantic import BaseModel, ConfigDict, Field, JsonValue, create_model, model_validator

from sketchenv.chat.messages import Message, Reply
from sketchenv.chat.options import ChatOptions
from sketchenv.core.levels import ServedLevel
from sketchenv.serve.png import quick_png
from sketchenv.util.options import Options

TOKEN_VARIABLE = "SKETCHENV_TOKEN"
MOST_IMAGES = 4  # of one reply


class Body(BaseModel):
    """The base of what clients send. It refuses unknown fields."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    def given(self) -> dict[str, Any]:
        """The fields that are not None, by name."""
        return self.model_dump(exclude_none=True)


def served_model(name: str, models: Iterable[type[Options]]) -> type[Body]:
    """A request with every option that one of the `models` marks as `Served`."""
    kinds: dict[str, Any] = {}
    for model in models:
        for option, kind in model.served().items():
            kinds[option] = Union[kind, kinds.get(option)]  # noqa: UP007
    fields: Any = {option: (kind, None) for option, kind in kinds.items()}
    return create_model(name, __base__=Body, **fields)


class Start(Body):
    """Which task to play. With neither a seed nor a task, it is a random one."""

    seed: int | None = Field(default=None, ge=0)
    task: int | None = None


class NewSession(Start):
    """An env to make, and the task to start it on."""

    env_id: str
    options: Body = Body()  # `with_options_of` gives this and `chat` their fields
    chat: Body = Body()

    @classmethod
    def with_options_of(cls, models: Iterable[type[Options]]) -> type["NewSession"]:
        """This request, for a server whose envs have these `models` of their options."""
        options, chat = served_model("EnvOptions", models), served_model("ChatOptions", [ChatOptions])
        fields: Any = {"options": (options, options()), "chat": (chat, chat())}
        return create_model(cls.__name__, __base__=cls, __doc__=cls.__doc__, **fields)


class ChangeBody(Body):
    """A request that changes a session."""

    revision: int = Field(description="That of the latest answer. The same request again gets the same answer again.")


class ResetBody(Start, ChangeBody):
    """The start of another episode."""

    level: ServedLevel | None = None


class RestoreBody(ChangeBody):
    """A return to one of the session's snapshots."""

    snapshot: str


class CallBody(Body, allow_inf_nan=True):  # the env refuses a NaN, as it does any bad value
    """A tool call."""

    tool: str = ""
    arguments: dict[str, JsonValue] = {}
    error: str = Field(default="", description="Why the agent has no call to make. It costs a step.")
    stop: bool = Field(default=False, description="Ends the episode as it stands.")


class WholeReply(Body, allow_inf_nan=True):
    """A model's reply with its native tool calls, each a `name` and `arguments`."""

    text: str = ""
    calls: list[dict[str, JsonValue]] = []
    images: list[str] = Field(
        default=[], max_length=MOST_IMAGES, description="PNG or JPEG files, in base64. An ink env plays the last."
    )
    pictures: int = Field(default=0, ge=0, le=100, description="How many more came with it, and are not sent.")
    truncated: bool = Field(default=False, description="By a token limit. Such a reply is not played.")

    @classmethod
    def of(cls, reply: Reply) -> Self:
        """The fields of a `reply` that a server needs. Pictures before the last are only counted, so they stay here."""
        last_alone = {"images": reply.images[-1:], "pictures": reply.pictures + len(reply.images[:-1])}
        return cls(**reply.model_copy(update=last_alone).model_dump(include=set(cls.model_fields)))


class StepBody(ChangeBody):
    """One turn. It holds one of `reply`, `call` and `array`."""

    reply: str | WholeReply | None = None
    call: CallBody | None = None
    array: int | list[int | float] | list[list[int | float]] | None = None

    @model_validator(mode="after")
    def _holds_one_action(self) -> Self:
        if sum(action is not None for action in (self.reply, self.call, self.array)) != 1:
            raise ValueError("a step holds exactly one of reply, call and array")
        return self

    @property
    def images(self) -> list[str]:
        """Those of its reply."""
        return self.reply.images if isinstance(self.reply, WholeReply) else []


class Block(BaseModel):
    """A text or a picture."""

    type: Literal["text", "image"]
    text: str | None = None
    png: str | None = Field(default=None, description="In base64.")


class WireMessage(BaseModel):
    """One turn of a conversation."""

    role: Literal["system", "user", "assistant"]
    content: list[Block]


class State(BaseModel):
    """A session after a request."""

    session: str
    revision: int = Field(description="Counts the turns, resets and restores.")
    kept: int = Field(description="The conversation is this many of its earlier messages, and then `messages`.")
    messages: list[WireMessage]
    reward: float = Field(description="The sum over the steps of the turn that this answers, and otherwise 0.")
    terminated: bool
    info: dict[str, Any]


class ToolDescription(BaseModel):
    """A tool, as a model's API takes it."""

    name: str
    description: str
    parameters: dict[str, Any] = Field(description="A JSON schema.")


class SavedSnapshot(BaseModel):
    """The name of a snapshot that the server keeps."""

    snapshot: str


class Refusal(BaseModel):
    """Why a request was refused."""

    detail: str


def packed(item: Message) -> dict[str, Any]:
    """A message as a `WireMessage`'s fields."""
    content = [
        {"type": "image", "png": base64.b64encode(quick_png(block["image"])).decode()}
        if block["type"] == "image"
        else block
        for block in item["content"]
    ]
    return {"role": item["role"], "content": content}


def unpacked(fields: dict[str, Any]) -> Message:
    """The message that a `WireMessage`'s `fields` stand for."""
    content = [
        {"type": "image", "image": _picture(block["png"])} if block["type"] == "image" else block
        for block in fields["content"]
    ]
    return {"role": fields["role"], "content": content}


def _picture(png: str) -> Image.Image:
    return Image.open(io.BytesIO(base64.b64decode(png)), formats=["PNG"]).copy()  # decoded, and free of its file
