"""The program inside the sandbox. Nothing here is trusted: the limits that matter are the kernel's and the parent's.

This folder is all of the package that the sandbox can see, so its files import each other by their bare names.
"""

import ast
import contextlib
import io
import itertools
import json
import linecache
import os
import random
import resource
import traceback
from pathlib import Path
from typing import Any

FLOOD = 100_000_000  # characters, past which a cell is stopped


class Flood(BaseException):
    """Stops a cell that prints without end. A cell's own `except Exception` does not catch it."""


class Capture(io.TextIOBase):
    """Stands in for stdout.

    It keeps `limit` characters: the output's start, and its end, where the result usually is.
    """

    def __init__(self, limit: int) -> None:
        self.start, self.end, self.half, self.count = "", "", limit // 2, 0

    def write(self, text: str) -> int:  # type: ignore[explicit-override]
        """Take in `text`, and return its length, as any stream does."""
        room = self.half - len(self.start)
        self.start += text[:room]
        self.end = (self.end + text[room:])[-self.half :]
        count_before, self.count = self.count, self.count + len(text)
        if count_before <= FLOOD < self.count:  # once only, so that the error can be printed
            raise Flood("too much output")
        return len(text)

    def kept(self) -> str:
        """The output so far, with a note where its middle was cut."""
        cut = self.count - len(self.start) - len(self.end)
        return f"{self.start}\n[{cut:,} characters were cut]\n{self.end}" if cut else self.start + self.end


def run_cell(code: str, name: str, namespace: dict[str, Any], limit: int) -> dict[str, Any]:
    """Run `code` in `namespace`. Returns its "text", of about `limit` characters at most, its "pictures", and "raised".

    Like a notebook, it shows the value of a last expression, and the figures even after an error.
    """
    import habits
    import pictures

    output, failures = Capture(limit * 3 // 4), []
    linecache.cache[name] = len(code), None, code.splitlines(keepends=True), name

    def execute() -> None:
        tree = habits.parse_cell(code, name)
        habits.import_usual_names(tree, namespace)
        last = tree.body.pop() if tree.body and isinstance(tree.body[-1], ast.Expr) else None
        exec(compile(tree, name, "exec"), namespace)
        if isinstance(last, ast.Expr):
            pictures.display_result(eval(compile(ast.Expression(last.value), name, "eval"), namespace))

    with contextlib.redirect_stdout(output), contextlib.redirect_stderr(output):
        for stage in (execute, pictures.show_figures):
            try:
                stage()
            except habits.CellExit:
                pass
            except BaseException as error:
                report = traceback.TracebackException.from_exception(error)
                report.stack[:] = [frame for frame in report.stack if frame.filename.startswith("<cell")][-4:]
                failures.append("".join(report.format(chain=False))[-limit // 4 :])
        shown = pictures.take_shown()
    return {"text": output.kept() + "".join(failures[:1]), "pictures": shown, "raised": bool(failures)}


def load_helpers(source: str, ask_parent: Any) -> dict[str, Any]:
    """The names in `__all__` of a module that the parent has sent. The module can call the parent's tools."""
    module: dict[str, Any] = {"__name__": "helpers"}
    exec(compile(source, "<helpers>", "exec"), module)
    module["ask_parent"] = ask_parent
    return {name: module[name] for name in module.get("__all__", ())}


def main() -> None:
    """Read the setup from stdin, then run one cell for each line that follows, until killed."""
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

    import habits
    import pictures

    pictures.most_per_turn = limits["pictures"]
    namespace = {"__name__": "__main__", **setup["values"]}
    pictures.install()
    habits.install(namespace)
    namespace |= {name: pictures.unpack(packed) for name, packed in setup["pictures"].items()}
    namespace |= load_helpers(setup["helpers"], exchange)
    reply: dict[str, Any] = {}
    for number in itertools.count(1):
        request = exchange(reply)
        reply = run_cell(request["code"], f"<cell {number}>", namespace, limits["characters"])


if __name__ == "__main__":
    main()
