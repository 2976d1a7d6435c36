import triton_python_backend_utils as pb_utils


class TritonPythonModel:
    def execute(self, requests):
        calls = (
            pb_utils.InferenceRequest(model_name="tokenizer", inputs=each.inputs(), requested_output_names=["RESULT"])
            for each in requests
        )
        return [pb_utils.InferenceResponse(call.exec().output_tensors()) for call in calls]
