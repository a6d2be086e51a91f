"""The program inside the sandbox. Nothing here is trusted: the limits that matter are the kernel's and the parent's.

This folder is all of the package that the sandbox can see, so its files import each other by their bare names.
"""

import ast
import contextlib
import io
import json
import linecache
import os
import random
import resource
import traceback
from pathlib import Path
from typing import Any

FLOOD = 1_000_000  # characters, past which a cell is stopped


class Flood(BaseException):
    pass


class Capture(io.TextIOBase):
    def __init__(self, limit: int) -> None:
        self.kept, self.limit, self.count = "", limit, 0

    def write(self, text: str) -> int:
        self.kept += text[: self.limit - len(self.kept)]
        self.count += len(text)
        if self.count > FLOOD:
            raise Flood("too much output")
        return len(text)


def run_cell(code: str, name: str, namespace: dict[str, Any], limit: int) -> dict[str, Any]:
    """Like a notebook, shows the value of a last expression and any figure left open."""
    import pictures

    output, failure = Capture(limit * 3 // 4), ""
    linecache.cache[name] = len(code), None, code.splitlines(keepends=True), name
    with contextlib.redirect_stdout(output), contextlib.redirect_stderr(output):
        try:
            tree = ast.parse(code, name)
            last = tree.body.pop() if tree.body and isinstance(tree.body[-1], ast.Expr) else None
            exec(compile(tree, name, "exec"), namespace)
            if isinstance(last, ast.Expr):
                pictures.display_result(eval(compile(ast.Expression(last.value), name, "eval"), namespace))
            pictures.show_figures()
        except BaseException as error:
            report = traceback.TracebackException.from_exception(error)
            report.stack[:] = [frame for frame in report.stack if frame.filename.startswith("<cell")][-4:]
            failure = "".join(report.format(chain=False))[-limit // 4 :]
    cut = "\n[the rest of the output was cut]\n" * (output.count > len(output.kept))
    return {"text": output.kept + cut + failure, "pictures": pictures.take_shown()}


def main() -> None:
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    for standard in (0, 1):
        os.dup2(os.open(os.devnull, os.O_RDWR), standard)

    def exchange(message: dict[str, Any]) -> Any:
        replies.write(json.dumps(message).encode() + b"\n")
        replies.flush()
        return json.loads(requests.readline())

    setup = json.loads(requests.readline())
    limits = setup["limits"]
    memory = limits["memory_megabytes"] * 2**20
    for kind, most in ((resource.RLIMIT_AS, memory), (resource.RLIMIT_CORE, 0), (resource.RLIMIT_NOFILE, 128)):
        resource.setrlimit(kind, (most, most))
    for path, text in json.loads(setup["files"]).items():
        Path(path).parent.mkdir(exist_ok=True)
        Path(path).write_text(text)
    # The same cells must give the same variables when they run again, whichever generator they use.
    os.urandom = random._urandom = random.Random(0).randbytes  # type: ignore[attr-defined]
    random.seed(0)

    import geometry_helpers
    import matplotlib.pyplot as plt
    import numpy as np
    import pictures
    import vision_helpers

    vision_helpers.ask_parent, pictures.most = exchange, limits["pictures"]
    namespace = {"__name__": "__main__", "np": np, "plt": plt, "display": pictures.display, **setup["values"]}
    namespace |= {name: pictures.unpack(packed) for name, packed in setup["pictures"].items()}
    for module in (geometry_helpers, vision_helpers):
        namespace |= {name: getattr(module, name) for name in module.__all__}
    reply: dict[str, Any] = {}
    for number in range(1, 2**31):
        reply = run_cell(exchange(reply)["code"], f"<cell {number}>", namespace, limits["characters"])


if __name__ == "__main__":
    main()
