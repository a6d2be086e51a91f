"""What the providers share: the options, the retries, and the account of what is billed."""

import dataclasses
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import tenacity
from typing_extensions import override

from sketchenv.chat.markup import MAX_REPLY_CHARACTERS
from sketchenv.chat.messages import Message, Reply, without_system_role
from sketchenv.models.connection import Connection
from sketchenv.models.errors import (
    ContextOverflow,
    Declined,
    ProviderError,
    ProviderRefusal,
    advice,
    is_busy,
    kind_of_failure,
    refuses_system_message,
)
from sketchenv.models.pictures import RESIZED, PictureLimits, encode_pictures
from sketchenv.models.prompt_cache import Breakpoints, Place
from sketchenv.models.reply_pictures import with_inline_pictures
from sketchenv.models.server import Provider, Server
from sketchenv.tools import Tool

NO_TEMPERATURE = "The model refuses a temperature, so the method's own was not sent."
NO_SYSTEM_MESSAGE = "The server refuses a system message, so its text began the first user message."
LONGEST_SILENCE, LONGEST_CALL = 600, 3600  # seconds, by default. A long reply that is streamed needs the second
LIMIT_FIELDS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
LONGEST_WAIT = 120  # seconds, whatever a server asks for
_BACKOFF = tenacity.wait_exponential(0.5, max=8) + tenacity.wait_random(0, 0.25)


class Room(NamedTuple):
    """The token limits that a cap on the cost may give a request."""

    shortest: int = 0
    longest: int | None = None  # what bounds the reply even without a cap, if that is known
    replies: int = 1  # that one request asks for

    @classmethod
    def of_limit(cls, limit: int, replies: int = 1) -> "Room":
        """The room of a request whose `limit` is not to be changed."""
        return cls(limit, limit, replies)


class Meter:
    """Hears of each request, so that a run can count and cap what is billed. This one counts nothing."""

    def charge(self, room: Room | None = None) -> int | None:
        """A request is about to be sent. Raise to prevent it, or return a token limit for it, within `room`."""
        return None

    def refund(self) -> None:
        """The server turned that request away without running the model."""

    def discard(self, reply: Reply) -> None:
        """That request used these tokens, but gave no answer."""


@dataclasses.dataclass
class ModelRequest:
    """One call to a model, which may be adapted between attempts. `notes` say how it was."""

    messages: list[Message]  # with pictures encoded
    tools: Sequence[Tool]
    temperature: float | None
    max_tokens: int | None
    notes: list[str]
    breakpoints: set[Place] | None = None  # for a prompt cache, once they are chosen
    turns_cache_off: bool = False
    cap_tokens: int | None = None  # a limit that is there only for a cap on the cost
    shortest: int = 0  # such a limit that is worth trying
    refused_limit: int | None = None  # such a limit that was too high for the server, which has a lower one of its own
    limit_name: str = ""  # the field in which a limit was sent

    @property
    def limit(self) -> int | None:
        """The token limit to send."""
        return self.cap_tokens or self.max_tokens

    def is_cut_by_cap(self, reply: Reply) -> bool:
        """Whether a `reply` would have gone on without a cap. One that ends far short of its limit met another."""
        if not self.cap_tokens:
            return False
        is_at_limit = reply.output_tokens == self.cap_tokens  # whatever the server gives as its reason to stop
        return is_at_limit or (reply.truncated and not 0 < reply.output_tokens < self.cap_tokens / 2)


@dataclasses.dataclass
class Failure(Exception):
    """One attempt that gave no answer."""

    text: str
    status: int | None = 200  # None if there was no response
    was_sent: bool = True
    retry_after: float | None = None
    declined: Reply | None = None  # a refusal that came as a reply
    broke_off: bool = False  # after the server had taken the request

    @property
    def kind(self) -> type[ProviderError]:
        """The class of error that this failure stands for."""
        return Declined if self.declined else kind_of_failure(self.status, self.text)

    @property
    def is_bad_request(self) -> bool:
        """Whether the server objects to something in the request's body."""
        return self.status in (400, 422)

    @property
    def is_billed(self) -> bool:
        """Whether the attempt may have cost money. A request that timed out or broke off may have run to its end."""
        return self.was_sent and (self.broke_off or self.status in (None, 200, 408, 504, 524) or self.kind is Declined)

    @property
    def may_pass(self) -> bool:
        """Whether another attempt might succeed."""
        is_passing = self.status in (None, 200, 408, 409, 429) or self.status in range(500, 600)
        return self.kind is Declined or (self.kind is ProviderError and (is_passing or is_busy(self.text)))


class Model(ABC):
    """A client for the model that its server knows by this `name`. It can be shared between threads."""

    sdk: Any
    provider: ClassVar[Provider]
    picture_limits: ClassVar[PictureLimits] = PictureLimits()
    is_local: ClassVar[bool] = False  # whether it runs in this process, with no server between
    only_edits: ClassVar[bool] = False  # whether it takes a picture and gives one, and never writes

    def __init__(self, name: str, options: Connection) -> None:
        from sketchenv.models.deadlines import hang_up_when_late  # it needs what comes with the SDKs

        self.name, self.options = name, options
        self._server = Server(self.provider, options.base_url, options.api_key_env)
        self._has_answered = self._refuses_temperature = self._refuses_system_message = False
        self._turns_cache_off = not options.prompt_cache
        self._breakpoints = Breakpoints() if options.prompt_cache and "cache_control" not in options.extra else None
        self.client = self.sdk.Client(
            api_key=self._server.key or "none",
            base_url=self._server.url,
            default_query=self._server.query,
            default_headers=self._server.key_headers(),
            timeout=options.timeout or LONGEST_SILENCE,
            max_retries=0,  # the SDK's own retries would be billed unseen
            http_client=self.sdk.DefaultHttpxClient(
                event_hooks={"request": [self._server.guard], "response": [hang_up_when_late]}
            ),
        )

    @override
    def __reduce__(self) -> tuple[Any, ...]:
        """A copy on another machine takes the key from that machine's environment."""
        return type(self), (self.name, self.options)

    @abstractmethod
    def _send(self, request: ModelRequest) -> Reply:
        """One attempt. It may raise `Failure`, or any of the SDK's errors."""

    def _room(self, request: ModelRequest) -> Room:
        """A limit that the user gave is part of the run's settings, so a cap must pay for all of it."""
        extra = self.options.extra
        replies = int(extra.get("n") or 1)
        if given := max(self.options.max_tokens or 0, *(int(extra.get(name) or 0) for name in LIMIT_FIELDS)):
            return Room.of_limit(given, replies)
        return Room(request.shortest, request.max_tokens or request.refused_limit, replies)

    def _adapt(self, request: ModelRequest, failure: Failure) -> bool:
        """Change the request if the server has said that it wants it otherwise. Returns whether to send it again."""
        is_ours = request.temperature not in (None, self.options.temperature)  # the user's own is never dropped
        if failure.is_bad_request and "temperature" in failure.text.lower() and is_ours:
            self._refuses_temperature, request.temperature = True, self.options.temperature
            request.notes.append(NO_TEMPERATURE)
            return True
        if refuses_system_message(failure.text) and _fold_system_message(request):
            self._refuses_system_message = True
            return True
        return False

    def complete(
        self,
        messages: Sequence[Message],
        tools: Sequence[Tool] = (),
        temperature: float | None = None,
        meter: Meter | None = None,
    ) -> Reply:
        """The model's reply to `messages`, or a `ProviderError`.

        `tools` are offered as native tools, a `temperature` replaces the client's own, and `meter` hears of each
        attempt.
        """
        encoded, is_resized = encode_pictures(
            [item for item in messages if item["role"] != "system" or item["content"]], self.picture_limits
        )
        notes = [RESIZED] if is_resized else []
        request = ModelRequest(encoded, tools, self.options.temperature, self.options.max_tokens, notes)
        if self._refuses_system_message:
            _fold_system_message(request)
        if temperature is not None and self._refuses_temperature:
            request.notes.append(NO_TEMPERATURE)
        elif temperature is not None:
            request.temperature = temperature
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(lambda error: isinstance(error, Failure) and error.may_pass),
            stop=tenacity.stop_after_attempt(self.options.retries + 1),
            wait=_wait,
            reraise=True,
        )
        try:
            reply = retrying(self._attempt, request, meter or Meter())
        except Failure as failure:
            is_first_turn = not self._has_answered and all(item["role"] != "assistant" for item in messages)
            raise self._error(failure, is_first_turn) from None
        self._has_answered = True
        return self._storable(reply.model_copy(update={"notes": [*request.notes, *reply.notes]}))

    def _attempt(self, request: ModelRequest, meter: Meter) -> Reply:
        from sketchenv.models.deadlines import within

        while True:
            room = self._room(request)
            limit = meter.charge(room)
            request.cap_tokens = None if limit == room.longest else limit
            try:
                reply = within(self.options.timeout or LONGEST_CALL, lambda: self._send(request))
            except Exception as error:
                failure = self._as_failure(error)
            else:
                if not request.is_cut_by_cap(reply):
                    return reply
                meter.discard(self._storable(reply))
                request.shortest = 2 * (request.cap_tokens or 0)
                continue
            if not failure.is_billed:
                meter.refund()
            if failure.declined:
                meter.discard(self._storable(failure.declined))
            if not self._adapt(request, failure):
                raise failure

    def _as_failure(self, error: Exception) -> Failure:
        import httpx2  # it comes with the SDKs

        if isinstance(error, Failure):
            return error
        if isinstance(error, TimeoutError):
            return Failure("Request timed out.", None)
        if isinstance(error, self.sdk.APIStatusError):
            return Failure(str(error.body), error.status_code, retry_after=_retry_after(error.response.headers))
        if isinstance(error, self.sdk.APIConnectionError | httpx2.TransportError):
            never_sent = httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.PoolTimeout
            return Failure(str(error), None, was_sent=not isinstance(error.__cause__, never_sent))
        garbled = AttributeError | TypeError | LookupError | ValueError | AssertionError | RecursionError
        if isinstance(error, garbled | self.sdk.APIError):
            return Failure(f"the answer is not one of this API ({type(error).__name__}: {error})")
        raise error

    def _error(self, failure: Failure, is_first_turn: bool) -> ProviderError:
        is_wrong_address = not failure.was_sent and not self._has_answered
        cause = failure.text if failure.status in (None, 200) else f"status {failure.status}, {failure.text}"
        text = self._server.without_secrets(f"{self.name} at {self._server.name or self._server.host}: {cause}")[:1000]
        # A limit that leaves no room for the very first prompt is a wrong setting, and no fault of the episode.
        limit = self.options.max_tokens
        blames_the_limit = limit and str(limit) in cause and failure.kind is ContextOverflow
        kind = ProviderRefusal if is_wrong_address or (blames_the_limit and is_first_turn) else failure.kind
        is_about_the_key = kind is ProviderRefusal and (failure.status in (401, 403) or "key" in cause.lower())
        remedy = self._server.about_the_key() if is_about_the_key else advice(cause)
        return kind(f"{text} {remedy}".strip())

    def _storable(self, reply: Reply) -> Reply:
        reply = with_inline_pictures(reply)
        # One character past the limit is kept, so that the reply is still refused as too long.
        whole = {"text": reply.text, "reasoning": reply.reasoning, "commentary": reply.commentary}
        texts = {name: words[: MAX_REPLY_CHARACTERS + 1] for name, words in whole.items()}
        fields = reply.model_dump(exclude={"images"}) | texts
        return Reply(**self._server.without_secrets(fields), images=reply.images)


def _fold_system_message(request: ModelRequest) -> bool:
    """Move the system message to the start of the next one. Returns whether there was any."""
    if len(request.messages) < 2 or request.messages[0]["role"] != "system":
        return False
    request.messages = without_system_role(request.messages)
    request.notes.append(NO_SYSTEM_MESSAGE)
    return True


def with_extra(body: dict[str, Any], extra: Mapping[str, Any]) -> dict[str, Any]:
    """A request's `body` with the user's `extra` fields. Their tools join ours, and any other field replaces ours."""
    has_both = "tools" in body and isinstance(extra.get("tools"), list)
    return {**body, **extra, **({"tools": body["tools"] + extra["tools"]} if has_both else {})}


def raise_embedded_error(body: Any) -> None:
    """Raise the `Failure` that an answer's `body` holds, if any.

    Some servers report one inside a 200, with the real status as its code.
    """
    if error := body.get("error"):
        code = error.get("code") if isinstance(error, dict) else None
        raise Failure(str(error), code if code in range(400, 600) else 200, broke_off=code in range(500, 600))


def _retry_after(headers: Mapping[str, str]) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if re.fullmatch(r"\d+(?:\.\d+)?", headers.get(name, "")):
            return min(float(headers[name]) * unit, LONGEST_WAIT)
    return None


def _wait(state: tenacity.RetryCallState) -> float:
    failure = state.outcome and state.outcome.exception()
    assert isinstance(failure, Failure)
    if failure.kind is Declined:
        return 0
    return _BACKOFF(state) if failure.retry_after is None else failure.retry_after
