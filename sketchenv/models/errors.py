"""The ways in which a call fails, and how a server's words tell them apart."""

import re
from typing import ClassVar

_TOO_MANY_PICTURES = re.compile(
    r"at most \d+ image|too many images|too much media|(?:one|single|up to \d+) images? (?:is|are|per)\b"
    r"|only supports? (?:up to )?(?:one|a single|\d+) image|maximum (?:number )?of (?:\d+ )?images|image count",
    re.IGNORECASE,
)
_NO_PICTURES = re.compile(
    r"(?:image|multimodal)(?:s| inputs?)? (?:is |are )?not supported|not a multimodal model|at most 0 image"
    r"|(?:not|found that) support (?:image|vision|multimodal)|image_url is only supported"
    r"|unsupported content.{0,20}image|data required for image input|unknown variant .image_url",
    re.IGNORECASE,
)
# llama.cpp's slots share one cache, and each running request gets this when it fills.
_SHARED_CACHE_FULL = re.compile(r"^(?!.*exceed_context_size_error).*context size has been exceeded", re.I | re.S)
_NO_SYSTEM_MESSAGE = re.compile(
    r"system (?:role|messages?|prompts?) (?:is |are )?not supported|not support.{0,3}system|got system"
    r"|developer instruction is not enabled|only user and assistant roles|roles must alternate",
    re.IGNORECASE,
)
# These sound like an overflow, but are limits of a proxy or of llama.cpp, and not of the model.
_BODY_TOO_LARGE = re.compile("entity too large|payload too large", re.IGNORECASE)
_BATCH_TOO_SMALL = re.compile("physical batch size", re.IGNORECASE)
_TOO_LONG = re.compile(
    r"context.?(?:length|window|size|limit|overflow)|(?:prompt|input|request|conversation).{0,20}too.(?:long|large)"
    r"|max(?:imum)?.(?:prompt|model|input|sequence).len|input (?:token count|tokens|length).{0,40}exceed"
    r"|range of input length|prompt.{0,30}exceeds|reduce the length|model token limit"
    r"|`inputs`.{0,40}must (?:be <=|have less)"
    r"|tokens in the prompt cannot exceed|max_tokens must be at least 1, got -",
    re.IGNORECASE,
)
_FILTERED = re.compile(
    r"content.?(?:filter|policy|management|moderation)|(?:input|prompt|content|request|message|image).{0,30}flagged"
    r"|flagged (?:by|as)|usage (?:policy|policies|guidelines)|data.inspection.failed|prohibited.content"
    r"|moderation.blocked"
    r"|(?:inappropriate|sensitive) content|content exists risk|considered high risk|safety (?:system|filter|reasons)",
    re.IGNORECASE,
)
_OUT_OF_FUNDS = re.compile(
    r"insufficient.(?:quota|balance|credits?|funds)|credit balance|spend(?:ing)?.(?:limit|cap)|usage limits?\b"
    r"|hard.limit",
    re.IGNORECASE,
)
# Some servers answer a wrong key, model or parameter with a plain 400.
_WRONG_SETUP = re.compile(
    r"api.?key|unsupported.(?:param|value)|(?:invalid|unknown|no such|not a valid) model|pinned to|/v1/responses"
    r"|model\b.{0,80}(?:not.found|not exist|is pinned)|temperature|tools? with reasoning",
    re.IGNORECASE,
)


class ProviderError(Exception):
    """A call failed, after its retries. Other calls may still work."""


class ProviderRefusal(ProviderError):
    """No call will work until the user changes something: the key, the model's name, the address or the quota."""


class Unanswerable(ProviderError):
    """This conversation will get no answer, because of what it holds. Its episode ends with the score that it has."""

    ending: ClassVar[str]


class ContextOverflow(Unanswerable):
    """The conversation is too long for the model."""

    ending = "context"


class Declined(Unanswerable):
    """The model, or a filter in front of it, has declined to answer."""

    ending = "declined"


def kind_of_failure(status: int | None, text: str) -> type[ProviderError]:
    """What an error means, from its HTTP status (None if there was no response) and its body."""
    if status in (401, 402) or _OUT_OF_FUNDS.search(text) or _TOO_MANY_PICTURES.search(text):
        return ProviderRefusal
    if _NO_PICTURES.search(text) or _BODY_TOO_LARGE.search(text) or _BATCH_TOO_SMALL.search(text):
        return ProviderRefusal
    if status in (None, 429) or is_busy(text) or re.search("rate.limit|per min", text, re.IGNORECASE):
        return ProviderError  # a limit on tokens a minute sounds like one on tokens
    if status == 413 or _TOO_LONG.search(text):
        return ContextOverflow
    if _FILTERED.search(text) and status not in range(500, 600):
        return Declined
    if status in (403, 404) or (status in (400, 422) and _WRONG_SETUP.search(text)):
        return ProviderRefusal
    return ProviderError


def is_busy(text: str) -> bool:
    """Whether an error only sounds like an overflow, and comes of the other requests that the server is running."""
    return bool(_SHARED_CACHE_FULL.search(text))


def refuses_system_message(text: str) -> bool:
    """Whether an error says that the model's chat template has no place for a system message."""
    return bool(_NO_SYSTEM_MESSAGE.search(text))


def advice(text: str) -> str:
    """What the user can do about an error, where the server's words do not say."""
    if _NO_PICTURES.search(text):
        return "The model, as it is served, sees no pictures. Serve one that does: llama.cpp needs its --mmproj."
    if _BODY_TOO_LARGE.search(text):
        return "The server, or a proxy before it, limits a request's bytes: raise that, or lower --chat history."
    if _BATCH_TOO_SMALL.search(text):
        return "Raise llama.cpp's --ubatch-size."
    if is_busy(text):
        return "The server's requests share its context: lower --concurrency, or raise llama.cpp's --ctx-size."
    if "request too large" in text.lower():
        return "The reply's token limit may count too: a lower --max-tokens makes the request smaller."
    if _TOO_MANY_PICTURES.search(text):
        return "With --chat images=joined, each request holds one picture."
    if "/responses" in text:
        return "Name the model as openai-responses:MODEL to use the Responses API."
    return ""
