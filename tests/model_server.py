"""A loopback server that speaks both providers' APIs, and answers with whatever a script says."""

import base64
import contextlib
import email
import email.policy
import json
import random
import threading
import time
from collections.abc import Generator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from sketchenv.canvas.images import decode_png

FAULTS = ("429", "500", "timeout", "null", "html")
STALL_SECONDS = 3


def blocks(request):
    return [b for m in request["messages"] if isinstance(m["content"], list) for b in m["content"]]


def pictures(request):
    encoded = [
        block["image_url"]["url"].removeprefix("data:image/png;base64,")
        if "image_url" in block
        else block["source"]["data"]
        for block in blocks(request)
        if block["type"] != "text"
    ]
    return [decode_png(base64.b64decode(data)) for data in encoded]


def words(request):
    return "\n".join(block["text"] for block in blocks(request) if block["type"] == "text")


def openai_answer(text, call):
    message = {"role": "assistant", "content": text}
    if call:
        function = {"name": call.pop("tool"), "arguments": json.dumps(call)}
        message |= {"content": None, "tool_calls": [{"id": "1", "type": "function", "function": function}]}
    choice = {"index": 0, "finish_reason": "stop", "message": message}
    return {"choices": [choice], "usage": {"prompt_tokens": 100, "completion_tokens": 7}}


def anthropic_answer(text, call):
    block = {"type": "tool_use", "id": "1", "name": call.pop("tool"), "input": call} if call else None
    usage = {"input_tokens": 70, "cache_read_input_tokens": 20, "cache_creation_input_tokens": 10, "output_tokens": 7}
    content = [block or {"type": "text", "text": text}]
    return {"type": "message", "role": "assistant", "content": content, "stop_reason": "end_turn", "usage": usage}


def responses_answer(text, call):
    item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}
    if call:
        item = {"type": "function_call", "call_id": "1", "name": call.pop("tool"), "arguments": json.dumps(call)}
    return {"status": "completed", "output": [item], "usage": {"input_tokens": 100, "output_tokens": 7}}


def as_stream(answer):
    [block] = answer["content"]
    if block["type"] == "text":
        start, delta = {**block, "text": ""}, {**block, "type": "text_delta"}
    else:
        start, delta = {**block, "input": {}}, {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
    events = [
        {"type": "message_start", "message": {**answer, "content": [], "stop_reason": None}},
        {"type": "content_block_start", "index": 0, "content_block": start},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 7}},
    ]
    return "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)


def form_fields(content_type, body):
    """A multipart request. Its files are bytes, and its other fields text."""
    form = email.message_from_bytes(f"Content-Type: {content_type}\r\n\r\n".encode() + body, policy=email.policy.HTTP)
    fields = {}
    for part in form.iter_parts():
        value = part.get_payload(decode=True)
        fields[part.get_param("name", header="content-disposition")] = value if part.get_filename() else value.decode()
    return fields


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        server, body = self.server, self.rfile.read(int(self.headers["Content-Length"]))
        kind = self.headers["Content-Type"]
        request = form_fields(kind, body) if kind.startswith("multipart/") else json.loads(body)
        with server.lock:
            server.count += 1
            server.last_request, server.last_headers, server.last_path = request, self.headers, self.path
            fault = server.rng.choice(FAULTS) if server.rng.random() < server.failure_rate else None
        if fault == "timeout":
            time.sleep(STALL_SECONDS)
            self.close_connection = True
        elif fault == "html":
            self.send(200, "<html>Please wait</html>", "text/html")
        elif fault:
            self.send(200 if fault == "null" else int(fault), '{"choices": null, "content": null}')
        elif isinstance(answer := server.script(request), tuple):
            self.send(answer[0], json.dumps(answer[1]), headers=dict(*answer[2:]))
        elif isinstance(answer, Generator):
            with contextlib.closing(answer):
                self.close_connection = True
                self.wfile.writelines(answer)
        else:
            build = {"messages": anthropic_answer, "responses": responses_answer, "completions": openai_answer}[
                self.path.partition("?")[0].rpartition("/")[2]
            ]
            reply = build(answer, json.loads(answer) if request.get("tools") else None)
            if request.get("stream"):
                self.send(200, as_stream(reply), "text/event-stream")
            else:
                self.send(200, json.dumps(reply))

    def send(self, status, text, kind="application/json", headers=()):
        self.send_response(status)
        usual = {"Content-Type": kind, "Content-Length": len(text.encode()), "retry-after-ms": 5}
        for name, value in (usual | dict(headers)).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *arguments):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 256

    def handle_error(self, request, address):
        pass  # a killed client resets its connections


@contextlib.contextmanager
def serving(script, failure_rate=0.0):
    """`script(request)` returns a reply's text, or a status, a body and perhaps headers, or yields raw bytes."""
    with Server(("127.0.0.1", 0), Handler) as server:
        server.script, server.failure_rate, server.rng = script, failure_rate, random.Random(0)
        server.count, server.lock, server.url = 0, threading.Lock(), f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
