"""Files that many rules' examples share."""

from collections.abc import Mapping

from stallproof.spec.catalogue.entry import Example

CHECK = ("check", "models")
LIMITER_ON = "--server-args=--rate-limit=execution_count"
PLAIN_CONFIG = 'backend: "python"'


def one_config(name: str, faulty: str, change: tuple[str, str], args: tuple[str, ...] = ()) -> Example:
    """A repository of one model, which is cured by replacing one piece of its config with another."""
    return edited({f"models/{name}/config.pbtxt": faulty}, change, args)


def edited(files: Mapping[str, str], change: tuple[str, str], args: tuple[str, ...] = ()) -> Example:
    """Files that are cured by replacing one piece of text with another, wherever it stands."""
    cure = {path: text.replace(*change) for path, text in files.items() if change[0] in text}
    return Example(files, cure, (*CHECK, *args))


def calling(callee: str, in_its_sequence: bool = False) -> str:
    """A `model.py` that passes each request on to another model, and waits for the answer."""
    sequence = f"\n{' ' * 24}correlation_id=request.correlation_id(), flags=request.flags()," if in_its_sequence else ""
    return f"""
        import triton_python_backend_utils as pb_utils


        class TritonPythonModel:
            def execute(self, requests):
                responses = []
                for request in requests:
                    call = pb_utils.InferenceRequest(
                        model_name="{callee}", inputs=request.inputs(), requested_output_names=["OUT"],{sequence}
                    )
                    responses.append(pb_utils.InferenceResponse(call.exec().output_tensors()))
                return responses
        """


def needing(resource: str, instances: int = 1) -> str:
    """A config whose instances each need one unit of a rate-limiter resource."""
    return f"""
        backend: "python"
        instance_group {{
          count: {instances}
          kind: KIND_CPU
          rate_limiter {{ resources {{ name: "{resource}" count: 1 }} }}
        }}
        """


def sequence_model(slots: int, idle_us: int = 5_000_000) -> str:
    return f"""
        backend: "python"
        max_batch_size: {slots}
        instance_group {{ count: 1 kind: KIND_CPU }}
        sequence_batching {{ max_sequence_idle_microseconds: {idle_us} }}
        """


def in_a_row(first: str, second: str) -> str:
    """An ensemble whose second step reads the output of its first."""
    return _ensemble(("RESULT",), (first, "AUDIO", "BETWEEN"), (second, "BETWEEN", "RESULT"))


def side_by_side(first: str, second: str) -> str:
    """An ensemble whose two steps both read its input."""
    return _ensemble(("FIRST", "SECOND"), (first, "AUDIO", "FIRST"), (second, "AUDIO", "SECOND"))


def _ensemble(outputs: tuple[str, ...], *steps: tuple[str, str, str]) -> str:
    lines = ['platform: "ensemble"', "max_batch_size: 1", 'input { name: "AUDIO" data_type: TYPE_FP32 dims: 4 }']
    lines += [f'output {{ name: "{name}" data_type: TYPE_FP32 dims: 4 }}' for name in outputs]
    lines.append("ensemble_scheduling {")
    for model, source, target in steps:
        lines.append(f'  step {{ model_name: "{model}" model_version: -1')
        lines.append(
            f'         input_map {{ key: "IN" value: "{source}" }} output_map {{ key: "OUT" value: "{target}" }} }}'
        )
    return "\n".join([*lines, "}"])
