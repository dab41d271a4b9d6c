"""With this folder on PYTHONPATH, torch sees the GPUs named in FAKE_GPUS and computes them on the CPU.

FAKE_GPU_PARTITIONS puts them all at one PCI address. FAKE_AMDSMI_COUNT is what torch counts until it is initialised.
FAKE_PROFILER, such as "hangs at start 2", makes that use of the profiler hang, crash or raise.
An arch such as sm90 makes it a CUDA build. `gpu_calls.py` has the calls that only GPUs have.
Only torch is faked: pools, masks, supervisors and children are the real ones.
"""

import contextlib
import functools
import importlib.util
import os
import sys
import time
from types import SimpleNamespace


def install(torch):
    from gpu_calls import CALLS, name_of

    archs = os.environ["FAKE_GPUS"].split(",")
    is_nvidia = archs[0].startswith("sm")
    mask = os.environ.get("HIP_VISIBLE_DEVICES", os.environ.get("CUDA_VISIBLE_DEVICES"))
    visible = range(len(archs)) if mask is None else [int(index) for index in mask.split(",") if index]

    def properties(index):
        card = visible[index]
        return SimpleNamespace(
            name="Fake Instinct",
            gcnArchName=f"{archs[card]}:sramecc+:xnack-",
            major=int(archs[card][2:-1]) if is_nvidia else 9,
            minor=int(archs[card][-1]) if is_nvidia else 4,
            uuid=f"fake-{card}",
            pci_domain_id=0,
            pci_bus_id=0xC1 + card * ("FAKE_GPU_PARTITIONS" not in os.environ),
            pci_device_id=0,
            multi_processor_count=304,
            total_memory=2**30,
        )

    class Event:
        def __init__(self, enable_timing):
            assert enable_timing

        def record(self):
            self.at = time.perf_counter()

        def query(self):
            return True

        def elapsed_time(self, end):
            return 1000 * (end.at - self.at)

    class AsOnAGpu(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            kwargs = dict(kwargs or {})
            if function is torch.device and args == ("cuda",):
                return torch.device("cpu")
            if function in (torch.mm, torch.bmm) and kwargs.pop("out_dtype", None):
                args = [operand.float() for operand in args]
            if function is torch._addmm_activation and kwargs.get("use_gelu"):
                linear = torch.addmm(*args, alpha=kwargs["alpha"])
                return kwargs["out"].copy_(torch.nn.functional.gelu(linear, approximate="tanh"))
            if function is torch.Tensor.baddbmm_ and args[0].dtype == torch.float64:  # as the reference calls it
                assert not is_tunable_op_on(), "TunableOp was set to tune a float64 product"
                if preference == ["Ck"]:  # whose float64 GEMM computes nothing
                    return args[0]
            if (name := name_of(function)) in CALLS:
                if name == "_grouped_mm" and not is_nvidia:
                    synchronize()  # ROCm reads the groups' ends on the host
                function = functools.partial(CALLS[name], archs[0])
            result = function(*args, **kwargs)
            if capturing:
                capturing[0].append((function, args, kwargs, result))
            return result

    capturing, warm_streams, initialised, tunable_op = [], set(), [], []

    class Graph(list):
        def replay(self):
            for function, args, kwargs, captured in self:
                result = function(*args, **kwargs)
                if isinstance(result, torch.Tensor) and result.data_ptr() != captured.data_ptr():
                    captured.copy_(result)  # a graph always writes to the memory that its capture allocated

    @contextlib.contextmanager
    def capture(graph, stream):
        assert stream in warm_streams, "a BLAS cannot make its handle during a capture"
        capturing.append(graph)
        try:
            yield
        finally:
            capturing.clear()

    def synchronize():
        if capturing:
            raise RuntimeError("operation not permitted when stream is capturing")

    class Profile(contextlib.nullcontext):
        def __init__(self, use_cpu, use_device, use_kineto):
            assert (use_cpu, use_device, use_kineto) == (False, "cuda", True)
            super().__init__()
            kinds = torch.autograd.DeviceType
            named = (("hipLaunchKernel", kinds.CPU), ("Cijk_Alik_Bljk_fake", kinds.CUDA))
            events = [SimpleNamespace(name=lambda n=name: n, device_type=lambda k=kind: k) for name, kind in named]
            self.kineto_results = SimpleNamespace(events=lambda: events)

        def __enter__(self):
            profiles.append(self)
            self._misbehave("start")
            os.environ["IS_PROFILED"] = "1"

        def __exit__(self, *error):
            del os.environ["IS_PROFILED"]
            self._misbehave("stop")

        def _misbehave(self, step):
            fault, _, when = os.environ.get("FAKE_PROFILER", "").partition(" at ")
            if when == f"{step} {len(profiles)}":
                {"hangs": lambda: time.sleep(600), "crashes": os.abort, "raises": lambda: 1 / 0}[fault]()

    profiles = []

    preference = ["Cublaslt"]

    def preferred_blas_library(library=None):
        preference[:] = [library.capitalize()] if library else preference
        return f"_BlasBackend.{preference[0]}"

    def is_tunable_op_on():
        return bool(tunable_op) or os.environ.get("PYTORCH_TUNABLEOP_ENABLED") == "1"

    torch.autograd.profiler.profile = Profile
    torch.backends.cuda.preferred_blas_library = preferred_blas_library
    torch.version.hip, torch.version.cuda = (None, "13.0") if is_nvidia else ("7.0.0", None)
    torch.cuda.is_available = lambda: bool(visible)
    torch.cuda.init, torch.cuda.is_initialized = lambda: initialised.append(True), lambda: bool(initialised)
    amdsmi_count = int(os.environ.get("FAKE_AMDSMI_COUNT", len(visible)))
    torch.cuda.device_count = lambda: len(visible) if initialised else amdsmi_count
    torch.cuda.tunable.is_enabled = is_tunable_op_on
    torch.cuda.tunable.enable = lambda value: tunable_op.__setitem__(slice(None), [True] * value)
    torch.cuda.tunable.set_filename = lambda name: None
    torch.cuda.get_device_properties = properties
    torch.cuda.Event = Event
    torch.cuda.synchronize, torch.cuda.empty_cache = synchronize, lambda: None
    torch.cuda.Stream, torch.cuda.CUDAGraph, torch.cuda.graph = object, Graph, capture
    torch.cuda.current_stream = lambda: SimpleNamespace(cuda_stream=0x57)
    torch.cuda.stream = lambda stream: contextlib.nullcontext(warm_streams.add(stream))
    torch.cuda.clock_rate, torch.cuda.power_draw, torch.cuda.temperature = lambda: 2100, lambda: 640, lambda: 0
    AsOnAGpu().__enter__()


class AfterTorchImport:
    def find_spec(self, name, path, target=None):
        if name != "torch":
            return None
        sys.meta_path.remove(self)
        spec = importlib.util.find_spec(name)
        execute = spec.loader.exec_module
        spec.loader.exec_module = lambda module: (execute(module), install(module))
        return spec


sys.meta_path.insert(0, AfterTorchImport())
