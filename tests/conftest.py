import dataclasses
import importlib
import os
import shutil

import numpy as np
import pytest
from hypothesis import settings

from sketchenv.sandbox import SandboxUnavailable

os.environ.setdefault("OMP_NUM_THREADS", "1")  # test processes already fill the cores
os.environ["SDL_VIDEODRIVER"] = "dummy"  # `check_env` opens a window
HAS_GPU = bool(shutil.which("nvidia-smi")) and importlib.import_module("torch").cuda.is_available()
if HAS_GPU:
    os.environ["SKETCHENV_FUSED"] = "1"
else:
    os.environ["TRITON_INTERPRET"] = "1"  # before anything imports Triton
IS_SIMULATED = os.environ.get("SKETCHENV_SIMULATED_GPU") == "1"
if IS_SIMULATED:
    importlib.import_module("simulated_gpu").install()
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    """On a machine without bubblewrap, tests that need the sandbox skip. In CI they fail."""
    try:
        return (yield)
    except SandboxUnavailable as error:
        if os.environ.get("CI"):
            raise
        pytest.skip(str(error))


pytest_runtest_setup = pytest_runtest_call


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if marker := item.get_closest_marker("cuda"):
            if not (HAS_GPU or (IS_SIMULATED and not marker.kwargs.get("real"))):
                item.add_marker(pytest.mark.skip(reason="needs a GPU"))
        elif HAS_GPU and {"kernel_device", "start"} & {*getattr(item, "fixturenames", ())}:
            item.add_marker(pytest.mark.cuda)  # the kernels, and the tiny tuned model, use a GPU if there is one


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def device(request):
    return request.param


@pytest.fixture
def kernel_device():
    """Where the fused kernels run: on a GPU, or else in Triton's interpreter."""
    pytest.importorskip("triton")
    if not HAS_GPU:
        # Checking for overflow takes half of the interpreter's time, and outside debug mode it drops the result.
        builder = importlib.import_module("triton.runtime.interpreter").interpreter_builder
        builder.options = dataclasses.replace(builder.options, sanitize_overflow=False)
    return "cuda" if HAS_GPU else "cpu"


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    path = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not path and not os.environ.get("CI"):
        pytest.skip("needs Chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)
