"""Starts Python in a box: bubblewrap's namespaces, a seccomp filter, and nothing of the host but its libraries."""

import errno
import functools
import importlib.util
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import IO, Any

from pydantic import Field

from sketchenv.util.extras import install_line
from sketchenv.util.options import Options

PACKAGES = ("matplotlib", "networkx", "numpy", "PIL", "resvg_py", "sympy")
SAVING_FOLDERS = ("/mnt/data", "/content", "/workspace")  # where models expect to save; each leads to /tmp
# No new process or thread, no socket, no way to hold memory outside the address space, and no kernel side doors.
_FORBIDDEN = """clone clone3 fork vfork socket socketpair memfd_create memfd_secret shmget msgget semget mq_open
io_uring_setup unshare setns mount fsopen pivot_root chroot ptrace process_vm_readv process_vm_writev pidfd_getfd bpf
perf_event_open userfaultfd keyctl add_key request_key inotify_init inotify_init1"""
_FONT_LIST = """import glob, json, os, matplotlib.font_manager
[path] = glob.glob(os.environ["MPLCONFIGDIR"] + "/fontlist*.json")
print(json.dumps({path: open(path).read()}))"""


class SandboxUnavailable(ImportError):
    """Code cannot be isolated on this machine, so none is run."""

    @classmethod
    def because(cls, cause: str) -> "SandboxUnavailable":
        """The error for a `cause`, followed by what to install."""
        return cls(
            f"{cause}. The sandbox needs Linux with bubblewrap 0.8 or newer, libseccomp (apt install bubblewrap "
            f"libseccomp2), user namespaces, and {install_line('sketchpad')}. "
            "See docs/sandbox.md for containers and Ubuntu 24.04."
        )


class SandboxLimits(Options):
    """The keys of a question env's option `limits`: what one turn's code, and the process that runs it, may use."""

    seconds: int | float = Field(default=10, ge=0)  # a whole number stays one, as records store it
    """Of CPU time, in a turn. The code may also sleep ten times as long, and at least 15 s. Then it is stopped."""
    memory_megabytes: int = Field(default=1024, ge=1)
    """Past it, the code gets a `MemoryError`."""
    disk_megabytes: int = Field(default=64, ge=1)
    """Past it, the code gets "No space left"."""
    files: int = Field(default=2000, ge=0)
    """Past it, the turn is stopped."""
    characters: int = Field(default=8000, ge=0)
    """Of a turn's output. Past it, the middle of the text is cut."""
    pictures: int = Field(default=6, ge=0)
    """Of a turn. Further ones are dropped."""
    tool_calls: int = Field(default=64, ge=0)
    """To the vision models, in a turn. Past it, the turn is stopped."""


def start_worker(limits: SandboxLimits) -> subprocess.Popen[bytes]:
    """Start `guest/worker.py` in a box with these `limits`. Returns the process, with pipes for stdin and stdout."""
    with tempfile.TemporaryFile() as rules:
        _write_filter(rules)
        command = _command(limits, ["--seccomp", str(rules.fileno())], "/guest/worker.py")
        pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        start: Any = functools.partial(subprocess.Popen, command, bufsize=0, env={}, pass_fds=[rules.fileno()], **pipes)
        return _parent_thread(os.getpid()).submit(start).result()


@functools.cache
def font_list() -> str:
    """Build matplotlib's font cache, once for all workers, which also proves that the box works.

    Returns JSON that gives the cache's text by its path.
    """
    with tempfile.TemporaryFile() as rules:
        _write_filter(rules)
    done = subprocess.run(
        _command(SandboxLimits(), [], "-c", _FONT_LIST), env={}, capture_output=True, text=True, timeout=120
    )
    if done.returncode:
        raise SandboxUnavailable.because(f"the sandbox did not start: {done.stderr.strip()[-300:]}")
    # A worker cannot write bytecode. Where the installer wrote none, importing sympy would use up a turn's time.
    specs = [spec for name in PACKAGES if (spec := importlib.util.find_spec(name))]
    if not all(spec.cached and Path(spec.cached).exists() for spec in specs):
        subprocess.run([sys.executable, "-P", "-c", "import matplotlib.pyplot, networkx, sympy"], capture_output=True)
    return done.stdout


@functools.cache
def _parent_thread(process: int) -> ThreadPoolExecutor:
    """Linux kills a worker when the thread that started it ends, so that thread must last as long as the process."""
    return ThreadPoolExecutor(1, thread_name_prefix="sandbox")


def _command(limits: SandboxLimits, options: list[str], *arguments: str) -> list[str]:
    """The command line that runs Python with `arguments` in a box, for which bubblewrap takes further `options`."""
    specs = {name: importlib.util.find_spec(name) for name in PACKAGES}
    bubblewrap = shutil.which("bwrap")
    missing = [name for name, found in {"bubblewrap": bubblewrap, **specs}.items() if not found]
    if missing:
        raise SandboxUnavailable.because(f"{missing[0]} is missing")
    sites = sorted({str(Path(str(spec.origin)).parents[1]) for spec in specs.values() if spec})
    python = str(Path(sys.executable).resolve())
    namespaces = ["--unshare-all", "--unshare-user", "--die-with-parent", "--new-session"]
    identity = ["--uid", "65534", "--gid", "65534", "--cap-drop", "ALL", "--hostname", "sandbox"]
    box = [*namespaces, *options, *identity, *_mount_options(limits, sites, python), *_environment_options(sites)]
    return [str(bubblewrap), *box, python, "-S", "-B", *arguments]


def _mount_options(limits: SandboxLimits, sites: list[str], python: str) -> list[str]:
    """A scratch folder, and Python with its libraries and the package folders `sites`, read-only."""
    options = ["--size", str(limits.disk_megabytes * 2**20), "--tmpfs", "/tmp", "--chdir", "/tmp"]
    libraries = ["/lib", "/lib64", "/usr/lib", "/usr/lib64", f"{sys.base_prefix}/lib", sysconfig.get_path("stdlib")]
    mounted = list(dict.fromkeys([*libraries, *sites, python]))
    for folder in SAVING_FOLDERS:
        if not any(Path(path).is_relative_to(folder) for path in mounted):
            options += ["--symlink", "/tmp", folder]
    for path in mounted:
        options += ["--ro-bind-try", path, path]
    package = Path(__file__).parents[1]
    if str(package.parent) in sites:  # hidden, because its generators know the answers
        options += ["--tmpfs", str(package), "--remount-ro", str(package)]
    options += ["--ro-bind", str(Path(__file__).with_name("guest")), "/guest"]
    return [*options, "--dev", "/dev", "--remount-ro", "/dev", "--remount-ro", "/"]


def _environment_options(sites: list[str]) -> list[str]:
    variables = {
        "PYTHONPATH": os.pathsep.join(sites),
        "PYTHONHOME": sys.base_prefix,
        "PYTHONHASHSEED": "0",
        "PYTHONUTF8": "1",
        "HOME": "/tmp",
        "MPLCONFIGDIR": "/tmp/.matplotlib",
        "MPLBACKEND": "agg",
        "OPENBLAS_NUM_THREADS": "1",
        "OMP_NUM_THREADS": "1",
    }
    return [word for name, value in variables.items() for word in ("--setenv", name, value)]


def _write_filter(file: IO[bytes]) -> None:
    try:
        import pyseccomp
    except (ImportError, RuntimeError, OSError) as error:
        raise SandboxUnavailable.because(str(error)) from error
    rules = pyseccomp.SyscallFilter(pyseccomp.ALLOW)
    for call in _FORBIDDEN.split():
        rules.add_rule(pyseccomp.ERRNO(errno.EPERM), call)
    rules.export_bpf(file)
    file.seek(0)
