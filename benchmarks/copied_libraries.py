"""Models that use a copy of a real library, which lies beside their `model.py`."""

import importlib.util
import shutil
import sys
from pathlib import Path

USES = {
    "jinja2": "jinja2.Environment().from_string(text).render(request=request)",
    "click": "click.command()(print).main([text], standalone_mode=False)",
    "yaml": "yaml.safe_dump(yaml.safe_load(text))",
}
# It calls itself after the library's work, so `call-cycle` shows that the reader got that far.
MODEL = """\
import {library}
import triton_python_backend_utils as pb_utils


class TritonPythonModel:
    def execute(self, requests):
        responses = []
        for request in requests:
            text = request.parameters()
            {use}
            call = pb_utils.InferenceRequest(model_name="prompt", inputs=request.inputs(), requested_output_names=[])
            responses.append(pb_utils.InferenceResponse(call.exec().output_tensors()))
        return responses
"""


def write_model_with(library: str, repository: Path) -> Path:
    installed = importlib.util.find_spec(library)
    if not (installed and installed.origin):
        sys.exit(f"The benchmark copies {library}, which is not installed. `make bench` installs it.")
    version = repository / "prompt" / "1"
    shutil.copytree(Path(installed.origin).parent, version / library)
    (version / "model.py").write_text(MODEL.format(library=library, use=USES[library]))
    (version.parent / "config.pbtxt").write_text('backend: "python"\nmax_batch_size: 8\ndynamic_batching { }\n')
    return repository
