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
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

PACKAGES = ("matplotlib", "networkx", "numpy", "PIL", "resvg_py", "sympy")
SAVING_FOLDERS = (
    "/mnt/data",
    "/content",
    "/workspace",
)  # where models expect to save; each leads to the scratch folder
HOW_TO_GET_IT = (
    "The sandbox needs Linux with bubblewrap 0.8 or newer, libseccomp (apt install bubblewrap libseccomp2) and user "
    'namespaces, and in the clone: pip install ".[sketchpad]". See docs/sandbox.md for containers and Ubuntu 24.04.'
)
# No new process or thread, no socket, no way to hold memory outside the address space, and no kernel side doors.
_FORBIDDEN = """clone clone3 fork vfork socket socketpair memfd_create memfd_secret shmget msgget semget mq_open
io_uring_setup unshare setns mount fsopen pivot_root chroot ptrace process_vm_readv process_vm_writev pidfd_getfd bpf
perf_event_open userfaultfd keyctl add_key request_key inotify_init inotify_init1"""
_FONT_LIST = """import glob, json, os, matplotlib.font_manager
[path] = glob.glob(os.environ["MPLCONFIGDIR"] + "/fontlist*.json")
print(json.dumps({path: open(path).read()}))"""


class SandboxUnavailable(ImportError):
    """Code cannot be isolated on this machine, so none is run."""


@dataclass(frozen=True)
class Limits:
    seconds: float = 10  # of CPU time, for one cell
    memory_megabytes: int = 1024
    disk_megabytes: int = 64
    files: int = 2000
    characters: int = 8000  # of a cell's output
    pictures: int = 6  # from one cell
    tool_calls: int = 64  # from one cell


def start_worker(limits: Limits) -> subprocess.Popen[bytes]:
    with tempfile.TemporaryFile() as rules:
        _write_filter(rules)
        command = _command(limits, ["--seccomp", str(rules.fileno())], "/guest/worker.py")
        pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        start: Any = functools.partial(subprocess.Popen, command, bufsize=0, env={}, pass_fds=[rules.fileno()], **pipes)
        return _parent_thread(os.getpid()).submit(start).result()


@functools.cache
def font_list() -> str:
    """Builds matplotlib's font cache, once for all workers, which also proves that the box works."""
    with tempfile.TemporaryFile() as rules:
        _write_filter(rules)
    done = subprocess.run(_command(Limits(), [], "-c", _FONT_LIST), env={}, capture_output=True, text=True, timeout=120)
    if done.returncode:
        raise SandboxUnavailable(f"the sandbox did not start: {done.stderr.strip()[-300:]}. {HOW_TO_GET_IT}")
    # A worker cannot write bytecode. Where the installer wrote none, importing sympy would use up a turn's time.
    specs = [spec for name in PACKAGES if (spec := importlib.util.find_spec(name))]
    if not all(spec.cached and Path(spec.cached).exists() for spec in specs):
        subprocess.run([sys.executable, "-P", "-c", "import matplotlib.pyplot, networkx, sympy"], capture_output=True)
    return done.stdout


@functools.cache
def _parent_thread(process: int) -> ThreadPoolExecutor:
    """Linux kills a worker when the thread that started it ends, so that thread must last as long as the process."""
    return ThreadPoolExecutor(1, thread_name_prefix="sandbox")


def _command(limits: Limits, options: list[str], *arguments: str) -> list[str]:
    specs = {name: importlib.util.find_spec(name) for name in PACKAGES}
    bubblewrap = shutil.which("bwrap")
    if missing := [name for name, found in {"bubblewrap": bubblewrap, **specs}.items() if not found]:
        raise SandboxUnavailable(f"{missing[0]} is missing. {HOW_TO_GET_IT}")
    sites = sorted({str(Path(str(spec.origin)).parents[1]) for spec in specs.values() if spec})
    python = str(Path(sys.executable).resolve())
    libraries = ["/lib", "/lib64", "/usr/lib", "/usr/lib64", f"{sys.base_prefix}/lib", sysconfig.get_path("stdlib")]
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
    command = [str(bubblewrap), "--unshare-all", "--unshare-user", "--die-with-parent", "--new-session", *options]
    command += ["--uid", "65534", "--gid", "65534", "--cap-drop", "ALL", "--hostname", "sandbox"]
    command += ["--size", str(limits.disk_megabytes * 2**20), "--tmpfs", "/tmp", "--chdir", "/tmp"]
    mounted = list(dict.fromkeys([*libraries, *sites, python]))
    for folder in SAVING_FOLDERS:
        if not any(Path(path).is_relative_to(folder) for path in mounted):
            command += ["--symlink", "/tmp", folder]
    for path in mounted:
        command += ["--ro-bind-try", path, path]
    package = Path(__file__).parents[1]
    if str(package.parent) in sites:  # its generators know the answers
        command += ["--tmpfs", str(package), "--remount-ro", str(package)]
    command += ["--ro-bind", str(Path(__file__).with_name("guest")), "/guest"]
    command += ["--dev", "/dev", "--remount-ro", "/dev", "--remount-ro", "/"]
    for name, value in variables.items():
        command += ["--setenv", name, value]
    return [*command, python, "-S", "-B", *arguments]


def _write_filter(file: IO[bytes]) -> None:
    try:
        import pyseccomp
    except (ImportError, RuntimeError, OSError) as error:
        raise SandboxUnavailable(f"{error}. {HOW_TO_GET_IT}") from error
    rules = pyseccomp.SyscallFilter(pyseccomp.ALLOW)
    for call in _FORBIDDEN.split():
        rules.add_rule(pyseccomp.ERRNO(errno.EPERM), call)
    rules.export_bpf(file)
    file.seek(0)
