"""Our own server, on a free loopback port."""

import contextlib
import socket
import subprocess
import sys
import threading

import uvicorn


@contextlib.contextmanager
def running(app, port=0):
    """Yields the app's address."""
    with socket.create_server(("127.0.0.1", port)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        server = uvicorn.Server(uvicorn.Config(app, log_level="critical", ws="none"))
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


@contextlib.contextmanager
def started(*arguments, **options):
    """Runs `sketchenv serve` or `play`, and yields the process and the address that it prints. It ends with a kill."""
    words = [sys.executable, "-m", "sketchenv", *map(str, arguments), "--port", "0"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True, **options) as process:
        try:
            yield process, process.stdout.readline().split()[2].removesuffix(",")
        finally:
            process.kill()


@contextlib.contextmanager
def command(*arguments, **options):
    """The same, for the address alone."""
    with started(*arguments, **options) as (_, url):
        yield url
