import importlib
import inspect
import pkgutil

import pytest
import torch

import rushlight
from rushlight._torch_names import alias_of
from rushlight.compat import _settings as settings
from rushlight.errors import DeviceError

without_a_gpu = pytest.mark.skipif(
    torch.backends.cuda.is_built() or torch.backends.mps.is_built(), reason="the oracle is a PyTorch for the CPU alone"
)
BOTH = rushlight, torch

PROBES = """
    cuda.is_available() cuda.device_count() cuda.is_initialized() cuda.is_bf16_supported() cuda.is_tf32_supported()
    cuda.manual_seed(1) cuda.manual_seed_all(1) cuda.empty_cache() cuda.max_memory_allocated() cuda.memory_reserved(0)
    cuda.get_rng_state_all() cuda.set_rng_state_all([]) cuda.get_arch_list() cuda.set_device(-1) cuda.memory_stats()
    accelerator.is_available() accelerator.device_count() accelerator.current_accelerator(check_available=True)
    mps.is_available() mps.manual_seed(1) xpu.is_available() xpu.manual_seed_all(1) cpu.is_available()
    cpu.device_count() cpu.current_device() cpu.synchronize() backends.mps.is_available() backends.mps.is_built()
    backends.cuda.is_built() backends.cuda.matmul.allow_tf32 backends.cuda.flash_sdp_enabled() backends.cudnn.enabled
    backends.cudnn.is_available() backends.cudnn.version() backends.cudnn.benchmark backends.cudnn.deterministic
    backends.cudnn.allow_tf32 version.cuda version.hip get_float32_matmul_precision() get_default_device().type
    are_deterministic_algorithms_enabled() is_autocast_enabled() get_autocast_dtype('cpu').itemsize jit.is_scripting()
    jit.is_tracing() jit.annotate(int,3) compiler.is_compiling() distributed.is_initialized() onnx.is_in_onnx_export()
""".split()  # noqa: SIM905


@without_a_gpu
def test_answers_are_pytorchs():
    ours, theirs = ({probe: eval(f"library.{probe}", {"library": each}) for probe in PROBES} for each in BOTH)
    assert ours == theirs


@pytest.mark.parametrize("call", ["cuda.synchronize()", "cuda.get_device_name(0)", "cuda.Event()", "mps.empty_cache()"])
def test_what_needs_a_device_says_so(call):
    with pytest.raises(DeviceError, match="runs only on the CPU") as raised:
        eval(f"rushlight.{call}")
    assert isinstance(raised.value, AssertionError)


def public_modules(package=rushlight):
    for each in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
        if "._" not in each.name:
            module = importlib.import_module(each.name)
            yield module
            yield from public_modules(module) if each.ispkg else ()


def test_every_public_module_says_that_rushlight_lacks_a_name():
    for module in public_modules():
        missing = f"{module.__name__.removeprefix('rushlight.')}.unheard_of"
        with pytest.raises(AttributeError, match=f"Rushlight has no '{missing}'"):
            module.unheard_of  # noqa: B018


def test_the_probed_modules_add_no_name():
    names = "accelerator amp compiler cpu cuda jit mps multiprocessing profiler types version xpu".split()  # noqa: SIM905
    for module in (*(getattr(rushlight, name) for name in names), *public_modules(rushlight.backends)):
        theirs = importlib.import_module(alias_of(module.__name__))
        assert [name for name in module.__all__ if not hasattr(theirs, name)] == []


def test_every_function_has_a_signature():
    for module in (rushlight, rushlight.nn.functional, rushlight.linalg, rushlight.Tensor):
        for _, function in inspect.getmembers(module, inspect.isfunction):
            assert str(inspect.signature(function)).startswith("(")
    parameters = inspect.signature(rushlight.nn.functional.cross_entropy).parameters
    assert (next(iter(parameters)), parameters["label_smoothing"].default) == ("input", 0)


def test_settings_are_remembered(monkeypatch):
    monkeypatch.setattr(settings, "_chosen", dict(settings._chosen))
    rushlight.set_float32_matmul_precision("high")
    rushlight.use_deterministic_algorithms(True, warn_only=True)
    rushlight.set_num_interop_threads(3)
    with pytest.warns(UserWarning, match="'low'"):
        rushlight.set_float32_matmul_precision("low")
    assert (rushlight.get_float32_matmul_precision(), rushlight.get_num_interop_threads()) == ("high", 3)
    assert rushlight.are_deterministic_algorithms_enabled()
    cudnn, cuda = rushlight.backends.cudnn, rushlight.backends.cuda
    with cudnn.flags(enabled=False, benchmark=True), cuda.sdp_kernel(enable_flash=False):
        assert (cudnn.enabled, cudnn.benchmark, cuda.flash_sdp_enabled()) == (False, True, False)
    assert (cudnn.enabled, cudnn.benchmark, cuda.flash_sdp_enabled()) == (True, False, True)


def test_the_default_device_is_the_cpu():
    rushlight.set_default_device("cpu")
    with rushlight.device("cpu") as device:
        assert rushlight.ones(1).device == device
    with pytest.raises(DeviceError, match="cuda"), rushlight.device("cuda"):
        pass
    with pytest.raises(DeviceError, match="cuda"):
        rushlight.set_default_device("cuda")
    assert not isinstance(rushlight.ones(1), rushlight.cuda.FloatTensor)


def test_the_default_tensor_type():
    rushlight.set_default_tensor_type("torch.DoubleTensor")
    try:
        assert rushlight.ones(1).dtype is rushlight.float64
    finally:
        rushlight.set_default_tensor_type(rushlight.FloatTensor)
    with pytest.raises(TypeError, match="CPU tensor type"):
        rushlight.set_default_tensor_type("torch.cuda.FloatTensor")


def test_fork_rng():
    def draws(library):
        library.manual_seed(0)
        with library.random.fork_rng(devices=[]):
            inside = library.rand(2).tolist()
        return inside, library.rand(3).tolist()

    assert draws(rushlight) == draws(torch)


def test_decorators_leave_a_function_working():
    jit, compiler = rushlight.jit, rushlight.compiler
    decorators = [jit.script, jit.export, jit.ignore, jit.ignore(drop=True), compiler.disable, compiler.disable()]
    decorators += [rushlight.profiler.record_function("step"), rushlight.autocast("cpu", enabled=False)]
    decorators += [rushlight._dynamo.disable, rushlight._dynamo.allow_in_graph]
    decorators += [rushlight.compile(mode="max-autotune", dynamic=False, backend="eager")]
    assert {decorate(lambda x: x + 1)(1) for decorate in decorators} == {2}


def test_autocast_is_off_for_cuda():
    x = rushlight.ones(2, 2)
    with pytest.warns(UserWarning, match="Disabling autocast"), rushlight.cuda.amp.autocast():
        assert (x @ x).dtype is rushlight.float32
    with pytest.raises(RuntimeError, match="device type"):
        rushlight.autocast("gpu")


def scaled_training(library, scaler):
    weight = library.ones(2, requires_grad=True)
    optimizer, history = library.optim.SGD([weight], lr=0.125), []
    for step, factor in enumerate([1, 2, 1e38, 1, 1, 1]):
        optimizer.zero_grad()
        scaler.scale(weight.sum() * factor).backward()
        if step % 2:
            scaler.unscale_(optimizer)
        scaler.step(optimizer)
        scaler.update()
        scaler.load_state_dict(scaler.state_dict())
        history.append((weight.tolist(), scaler.get_scale(), scaler.state_dict()))
    return history


def test_a_scaler_for_the_cpu_skips_and_grows_as_pytorchs():
    ours, theirs = (scaled_training(each, each.amp.GradScaler("cpu", growth_interval=2)) for each in BOTH)
    assert ours == theirs


def test_a_scaler_for_cuda_turns_itself_off():
    with pytest.warns(UserWarning, match="Disabling"):
        scaler = rushlight.cuda.amp.GradScaler()
    assert scaled_training(rushlight, scaler) == scaled_training(torch, torch.amp.GradScaler(enabled=False))
