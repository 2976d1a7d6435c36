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


def calling(callee: str) -> str:
    """A `model.py` that passes each request on to another model, and waits for the answer."""
    return f"""
        import triton_python_backend_utils as pb_utils


        class TritonPythonModel:
            def execute(self, requests):
                responses = []
                for request in requests:
                    call = pb_utils.InferenceRequest(
                        model_name="{callee}", inputs=request.inputs(), requested_output_names=["OUT"]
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
