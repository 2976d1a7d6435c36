"""Which backend runs a model, and what follows from that."""

from collections.abc import Iterator

from stallproof.readers.discovery import BACKEND_FILES, ModelFolder
from stallproof.readers.pbtxt.schema import Message
from stallproof.spec.inputs.deployment import Refusal

ENSEMBLE = "ensemble"
PLATFORM_BACKENDS = {
    "tensorflow_graphdef": "tensorflow",
    "tensorflow_savedmodel": "tensorflow",
    "tensorrt_plan": "tensorrt",
    "onnxruntime_onnx": "onnxruntime",
    "pytorch_libtorch": "pytorch",
    "torch_aoti": "pytorch",
}
# These read batching from the weights where the config leaves it open.
COMPLETE_FROM_WEIGHTS = ("onnxruntime", "tensorflow", "tensorrt", "openvino")
_ENGINES = {"tensorrtllm": "TensorRT-LLM", "vllm": "vLLM"}


def backend_of(config: Message, folder: ModelFolder) -> str:
    """Empty for an ensemble, and where only missing weights would tell."""
    if config.backend or config.platform == ENSEMBLE:
        return str(config.backend)
    if config.platform or config.default_model_filename:
        return PLATFORM_BACKENDS.get(config.platform) or BACKEND_FILES.get(config.default_model_filename, "")
    for version in reversed(folder.versions):
        for file, backend in BACKEND_FILES.items():
            if (folder.path / str(version) / file).exists():
                return backend
    return ""


def backend_refusals(config: Message, placeholders: bool) -> Iterator[Refusal]:
    """Takes a config whose `backend` is filled in."""
    platform, backend = config.platform, config.backend
    if placeholders and "$" in platform + backend + config.default_model_filename:
        return
    is_ensemble = config.HasField("ensemble_scheduling")
    if is_ensemble and (platform != ENSEMBLE or backend):
        cause = "an ensemble needs its own platform, and no backend"
        yield Refusal("backend" if backend else "platform", cause, 'Set platform: "ensemble", and remove backend.')
    elif platform == ENSEMBLE and not is_ensemble:
        yield Refusal("platform", "the ensemble has no ensemble_scheduling", "Add its steps.")
    elif not backend and not is_ensemble and (platform or config.default_model_filename):
        setting = "platform" if platform else "default_model_filename"
        cause = f"no backend is named, and {setting} {getattr(config, setting)!r} does not stand for one"
        yield Refusal(setting, cause, 'Name the backend, as in backend: "python".')
    elif platform and backend in PLATFORM_BACKENDS.values() and PLATFORM_BACKENDS.get(platform) != backend:
        yield Refusal("platform", f"the platform {platform!r} is not one of the backend {backend!r}", "Remove one.")


def engine_of(config: Message) -> str | None:
    """NVIDIA's templates leave the backend open, and either choice runs the engine that the parameters name."""
    if "gpt_model_type" in config.parameters:
        return _ENGINES["tensorrtllm"]
    return _ENGINES.get(config.backend)
