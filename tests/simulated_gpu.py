"""A stand-in for a CUDA device, which computes on the CPU and keeps a GPU's rules.

- Its tensors say that they are on "cuda:0". They do not mix with the host's, and NumPy cannot read them.
- Whatever would wait for the device raises an error in a recording, or under `set_sync_debug_mode("error")`.
- A graph keeps the operators that were called, and its replays run those alone, on the same memory.

It cannot show speed, a race between streams, or an operator that CUDA lacks or rounds differently.
"""

import contextlib
import types

import torch
from torch.overrides import TorchFunctionMode
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

from sketchenv.training.algorithms import vine

aten = torch.ops.aten
CUDA, HOST = torch.device("cuda:0"), torch.device("cpu")
BACKEND = "simulated:0"  # where torch's C++ takes the tensors to be, since a CPU build refuses "cuda"
COPIERS = {aten._to_copy, aten.copy_}
INDEXERS = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}
READERS = {aten._local_scalar_dense, aten.equal, aten.allclose, aten._linalg_check_errors}
JOINERS = {aten.cat, aten.stack}  # which take not even a lone number from the host
state = types.SimpleNamespace(graph=None, sync_mode="default")


class OnGPU(torch.Tensor):
    """A tensor whose values are those of `held`, on the CPU."""

    __torch_function__ = torch._C._disabled_torch_function_impl
    device, is_cuda = CUDA, True

    def __new__(cls, held):
        layout = {"strides": held.stride(), "storage_offset": held.storage_offset(), "dtype": held.dtype}
        self = cls._make_wrapper_subclass(cls, held.shape, device=BACKEND, **layout)
        self.held = held
        return self

    @classmethod
    def __torch_dispatch__(cls, operator, types, args=(), kwargs=None):
        return dispatch(operator, args, kwargs or {})

    def __repr__(self):
        return f"OnGPU({self.held})"

    def __deepcopy__(self, memo):
        copy = self.detach().clone().requires_grad_(self.requires_grad)
        vars(copy).update(vars(self) | vars(copy))
        return copy

    def __reduce_ex__(self, protocol):
        is_for_a_file = protocol == torch.serialization.DEFAULT_PROTOCOL  # which `weights_only` must read
        return self.cpu().__reduce_ex__(protocol) if is_for_a_file else (OnGPU, (self.held,))

    def tolist(self):
        return self.cpu().tolist()

    def data_ptr(self):
        return self.held.data_ptr()


def held(tree):
    return pytree.tree_map_only(OnGPU, lambda tensor: tensor.held, tree)


def tensors_in(*trees):
    return [leaf for leaf in pytree.tree_leaves(trees) if isinstance(leaf, torch.Tensor)]


def dispatch(operator, args, kwargs):
    inputs, target = tensors_in(args, kwargs), kwargs.get("device")
    reads_gpu = any(each.is_cuda for each in inputs)
    makes_gpu = reads_gpu if target is None else target != HOST
    if not (reads_gpu or makes_gpu):
        return operator(*args, **kwargs)
    if mixes_devices(operator, inputs, kwargs):
        raise RuntimeError(f"{operator} mixes the GPU with the host")
    if waits(operator, args, kwargs) and (state.graph or state.sync_mode == "error"):
        raise RuntimeError(f"{operator} waits for the GPU")

    plain_args, plain_kwargs = held((args, kwargs if target is None else kwargs | {"device": HOST}))
    if state.graph:
        results = state.graph.record(operator, plain_args, plain_kwargs)
    else:
        results = operator(*plain_args, **plain_kwargs)
    if operator._schema.is_mutable and torch.Tag.inplace_view not in operator.tags:
        given = {id(held(each)): each for each in inputs}
        return pytree.tree_map_only(torch.Tensor, lambda each: given.get(id(each), OnGPU(each)), results)
    if not makes_gpu:
        return results
    return return_and_correct_aliasing(operator, args, kwargs, pytree.tree_map_only(torch.Tensor, OnGPU, results))


def mixes_devices(operator, inputs, kwargs):
    name = operator.overloadpacket
    if kwargs.get("generator") is not None:  # every generator is the host's
        return True
    if name in COPIERS or "device" in kwargs or (name in INDEXERS and inputs[0].is_cuda):
        return False
    return any(not each.is_cuda and (each.ndim or name in JOINERS) for each in inputs)


def waits(operator, args, kwargs):
    name = operator.overloadpacket
    if name is aten.copy_:
        is_transfer = args[0].is_cuda != args[1].is_cuda
        return is_transfer and not any(args[2:])
    if name is aten._to_copy:
        is_transfer = args[0].is_cuda == (kwargs.get("device") == HOST)
        return is_transfer and not kwargs.get("non_blocking")
    if name in INDEXERS:
        return any(each.dtype == torch.bool or not each.is_cuda for each in tensors_in(args[1]))
    return name in READERS or torch.Tag.dynamic_output_shape in operator.tags


class Graph:
    def __init__(self):
        self._calls, self._overwritten = [], []

    def record(self, operator, args, kwargs):
        named = dict(zip((each.name for each in operator._schema.arguments), args, strict=False)) | kwargs
        written = [named.get(each.name) for each in operator._schema.arguments if each.is_write]
        self._overwritten += [(each, each.clone()) for each in tensors_in(written)]
        results = operator(*args, **kwargs)
        if not (operator.is_view or torch.Tag.inplace_view in operator.tags):
            self._calls.append((operator, args, kwargs, tensors_in(results)))
        return results

    @contextlib.contextmanager
    def recording(self, stream=None):
        """A GPU runs nothing while it records, so all that the calls have changed is put back."""
        state.graph = self
        try:
            with torch.random.fork_rng([]):
                yield
        finally:
            state.graph = None
        for tensor, before in reversed(self._overwritten):
            tensor.copy_(before)

    @torch.no_grad()
    def replay(self):
        for operator, args, kwargs, results in self._calls:
            for kept, new in zip(results, tensors_in(operator(*args, **kwargs)), strict=True):
                kept.copy_(new)


class Stream:
    """It serves as an event too. All work is done at once, so there is nothing to wait for."""

    device = CUDA

    def __init__(self, device=None):
        pass

    def wait_stream(self, other):
        pass

    def record_event(self):
        return self

    def synchronize(self):
        pass


class Operators(TorchDispatchMode):
    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        return dispatch(operator, args, kwargs or {})


class DeviceNames(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        if function in (torch.device, torch._C._nn._parse_to):
            return function(*args, **kwargs or {})
        return function(*map(renamed, args), **{name: renamed(each) for name, each in (kwargs or {}).items()})


def renamed(value):
    return BACKEND if isinstance(value, str | torch.device) and str(value) in ("cuda", "cuda:0") else value


def install():
    """This lasts for the rest of the process."""
    _setup_privateuseone_for_python_backend(BACKEND.partition(":")[0], torch.cuda)
    torch._C._set_only_lift_cpu_tensors(True)  # so that `torch.tensor` uploads by an operator
    torch.autograd.set_multithreading_enabled(False)
    torch.__future__.set_swap_module_params_on_conversion(True)  # `Module.to` keeps its parameters, as on a GPU
    torch.Tensor.cuda = lambda self: self.to(CUDA)
    torch.Tensor.pin_memory = torch.Tensor.clone
    vars(torch.cuda).update(
        is_available=lambda: True,
        device_count=lambda: 1,
        current_device=lambda: 0,
        _lazy_init=lambda: None,
        CUDAGraph=Graph,
        graph=Graph.recording,
        is_current_stream_capturing=lambda: state.graph is not None,
        set_sync_debug_mode=lambda mode: setattr(state, "sync_mode", mode),
        Stream=Stream,
        current_stream=Stream,
        **dict.fromkeys(("device", "device_of", "stream"), contextlib.nullcontext),
        get_rng_state=lambda device: torch.get_rng_state(),
        set_rng_state=lambda random_state, device: torch.set_rng_state(random_state),
    )
    vine.PaintingTensorEnv = None  # so that it takes plain torch: Triton's interpreter needs a second for a preview
    Operators().__enter__()
    DeviceNames().__enter__()
