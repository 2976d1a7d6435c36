"""Configs of a model `m`, with what a real Triton 2.51 on a CPU made of each.

Each model's model.py is a plain class with no auto_complete_config.
"""

PYTHON = 'backend: "python"\n'


def tensor(side, name, more="dims: [4]", data_type="TYPE_FP32"):
    return f'{side} {{ name: "{name}" data_type: {data_type} {more} }}\n'


def step(model, reads, writes, version="model_version: -1"):
    inputs = "".join(f' input_map {{ key: "{key}" value: "{value}" }}' for key, value in reads.items())
    outputs = "".join(f' output_map {{ key: "{key}" value: "{value}" }}' for key, value in writes.items())
    return f'step {{ model_name: "{model}" {version}{inputs}{outputs} }}\n'


def ensemble(*steps, head="", io=None):
    io = tensor("input", "A") + tensor("output", "Z") if io is None else io
    return f'platform: "ensemble"\n{head}\n{io}ensemble_scheduling {{\n{"".join(steps)}}}\n'


def control(kind, values, name="C"):
    return f'control_input {{ name: "{name}" control {{ kind: CONTROL_SEQUENCE_{kind} {values} }} }}'


def parameter(value):
    return f'parameters {{ key: "k" value {{ string_value: {value} }} }}'


IO = tensor("input", "IN") + tensor("output", "OUT")
# The models that stand beside `m`.
SIBLINGS = {
    "plain": PYTHON + IO,
    "batched": PYTHON + "max_batch_size: 4\n" + IO,
    "stream": PYTHON + IO + "model_transaction_policy { decoupled: true }",
    "pair": PYTHON + IO + tensor("input", "IN2"),
    "lenient": PYTHON + IO + tensor("input", "IN2", "dims: [4] optional: true"),
}
WHOLE = step("plain", {"IN": "A"}, {"OUT": "Z"})
BATCHED = step("batched", {"IN": "A"}, {"OUT": "Z"})
STREAM = step("stream", {"IN": "A"}, {"OUT": "B"})

# Each of these follows `backend: "python"`.
LOADS = {
    "space after minus": "instance_group { count: - 1 }",
    "comment after minus": "instance_group { count: -# why\n1 }",
    "minus zero": "max_batch_size: -0",
    "upper hexadecimal": "max_batch_size: 0X1F",
    "hexadecimal bool": "model_transaction_policy { decoupled: 0x1 }",
    "short bool": "model_transaction_policy { decoupled: t }",
    "octal enum": "instance_group { kind: 02 }",
    "empty lists": "instance_group: [] input []",
    "list of strings joined": parameter('"a" \'b\'\n "c"'),
    "escapes": parameter(r'"\a\?\x4\101\u00e9\U0001F600\'"'),
    "hash in a string": parameter('"# }"'),
    "tab in a string": parameter('"a\tb"'),
    "float suffix": "sequence_batching { direct { minimum_slot_utilization: 0.5f } }",
    "float with no zero": "sequence_batching { direct { minimum_slot_utilization: .5 } }",
    "float with exponent": "sequence_batching { direct { minimum_slot_utilization: 5e-1 } }",
    "integer with float suffix": "sequence_batching { direct { minimum_slot_utilization: 1f } }",
    "form feed": "\fmax_batch_size:\v4",
    "control character in a comment": "# \x01\x7f",
    "lone carriage return does not end a comment": "# one\rmax_batch_size: -1",
    "no space before a field": 'name:"m"max_batch_size:4',
    "map as a list": 'parameters [{ key: "a" value: { string_value: "1" } }, { key: "b" }]',
    "largest delay": "max_batch_size: 2 dynamic_batching { max_queue_delay_microseconds: 18446744073709551615 }",
    "empty string set again": 'default_model_filename: "" default_model_filename: "model.py"',
    "any platform beside python": 'platform: "whatever"',
    "kind model": "instance_group { kind: KIND_MODEL }",
    "two groups of one name": 'instance_group [{ name: "g" }, { name: "g" }]',
    "two inputs of one name": tensor("input", "A") * 2,
    "reshape with variable parts": tensor("input", "A", "dims: [2, 4, -1, 6] reshape { shape: [8, -1, 1, 6] }"),
    "scalar in a batch": "max_batch_size: 2\n" + tensor("input", "A", "dims: [1] reshape { shape: [] }"),
    "empty version policy": "version_policy {}",
    "oldest with no candidates": "max_batch_size: 2 sequence_batching { oldest {} }",
    "correlation id": f"sequence_batching {{ {control('CORRID', 'data_type: TYPE_UINT64')} }}",
    "resource of no count": 'instance_group { rate_limiter { resources { name: "R" } } }',
    "warm-up of no size": 'model_warmup { name: "w" }',
}
REFUSED = {
    "binary": "max_batch_size: 0b1",
    "python octal": "max_batch_size: 0o7",
    "nine in octal": "max_batch_size: 09",
    "long suffix": "max_batch_size: 8L",
    "float for an integer": "max_batch_size: 8.0",
    "number against a field": 'max_batch_size: 4name: "m"',
    "past 32 bits": "max_batch_size: 2147483648",
    "past 64 bits": "dynamic_batching { max_queue_delay_microseconds: 18446744073709551616 }",
    "unsigned minus zero": "dynamic_batching { max_queue_delay_microseconds: -0 }",
    "full-width digit": "max_batch_size: \uff18",
    "upper bool": "model_transaction_policy { decoupled: TRUE }",
    "quoted bool": 'model_transaction_policy { decoupled: "true" }',
    "two for a bool": "model_transaction_policy { decoupled: 2 }",
    "quoted enum": 'instance_group { kind: "KIND_CPU" }',
    "unknown enum number": "instance_group { kind: 9 }",
    "unquoted string": "name: m",
    "string over two lines": parameter('"a\nb"'),
    "short unicode escape": parameter(r'"\u12"'),
    "hexadecimal escape with no digit": parameter(r'"\xz"'),
    "eight in an escape": parameter(r'"\8"'),
    "hexadecimal float": "sequence_batching { direct { minimum_slot_utilization: 0x1 } }",
    "two separators": "max_batch_size: 4,,",
    "separator first": "dynamic_batching { , }",
    "mixed brackets": "dynamic_batching { >",
    "extra brace": "dynamic_batching { } }",
    "equals sign": "max_batch_size = 4",
    "no colon before a list": "max_batch_size: 4 dynamic_batching { preferred_batch_size [2] }",
    "nested list": "max_batch_size: 4 dynamic_batching { preferred_batch_size: [[2]] }",
    "list for one number": "max_batch_size: [4]",
    "block for a number": "max_batch_size { }",
    "camel case": "maxBatchSize: 4",
    "field by number": "4: 8",
    "extension": "[ext.name]: 1",
    "zero-width space": "max_batch_size:\u200b4",
    "end-of-file character": "\x1a",
    "null in a comment": "# \0\n",
    "block comment": "/* why */",
    "key set twice": 'parameters { key: "a" key: "b" }',
    "two version policies": "version_policy { all {} latest { num_versions: 1 } }",
    "no latest version": "version_policy { latest {} }",
    "no specific version": "version_policy { specific {} }",
    "newer field": "model_metrics {}",
    "preferred with no batch": "dynamic_batching { preferred_batch_size: [1] }",
    "policy for level zero": "dynamic_batching { priority_levels: 1 default_priority_level: 1 "
    "priority_queue_policy { key: 0 value {} } }",
    "gpu group": "instance_group { kind: KIND_GPU }",
    "auto group with gpus": "instance_group { gpus: [0] }",
    "model group with gpus": "instance_group { kind: KIND_MODEL gpus: [0] }",
    "profile": 'instance_group { profile: "0" }',
    "input with no name": "input { data_type: TYPE_FP32 dims: [1] }",
    "input with no type": 'input { name: "A" dims: [1] }',
    "output with no dims": tensor("output", "A", "dims: []"),
    "dimension of zero": tensor("input", "A", "dims: [0]"),
    "dimension of minus two": tensor("input", "A", "dims: [-2]"),
    "reshape of another size": tensor("input", "A", "dims: [4] reshape { shape: [3] }"),
    "scalar with no batch": tensor("input", "A", "dims: [1] reshape { shape: [] }"),
    "image of two dims": tensor("input", "A", "dims: [4, 4] format: FORMAT_NCHW"),
    "shape tensor": tensor("input", "A", "dims: [1] is_shape_tensor: true"),
    "batch input of no input": IO + 'batch_input { target_name: "N" data_type: TYPE_FP32 source_input: "X" }',
    "batch input of a wide type": IO + 'batch_input { target_name: "N" data_type: TYPE_INT64 source_input: "IN" }',
    "batch output to no output": IO + 'batch_output { target_name: "X" source_input: "IN" }',
    "cached stream": "model_transaction_policy { decoupled: true } response_cache { enable: true }",
    "cached sequences": "sequence_batching {} response_cache { enable: true }",
    "control with no values": f"sequence_batching {{ {control('START', '')} }}",
    "control with three values": f"sequence_batching {{ {control('END', 'int32_false_true: [0, 1, 2]')} }}",
    "float correlation id": f"sequence_batching {{ {control('CORRID', 'data_type: TYPE_FP32')} }}",
    "two starts": "sequence_batching { "
    + control("START", "fp32_false_true: [0, 1]")
    + control("START", "fp32_false_true: [0, 1]", "D")
    + " }",
    "two initial states": 'sequence_batching { state { input_name: "I" output_name: "O" data_type: TYPE_FP32 dims: [1] '
    + 'initial_state { name: "s" data_type: TYPE_FP32 dims: [1] zero_data: true } ' * 2
    + "} }",
    "initial state of another type": 'sequence_batching { state { input_name: "I" output_name: "O" '
    'data_type: TYPE_FP32 dims: [1] initial_state { name: "s" data_type: TYPE_INT32 dims: [1] zero_data: true } } }',
    "initial state of another size": 'sequence_batching { state { input_name: "I" output_name: "O" '
    'data_type: TYPE_FP32 dims: [1] initial_state { name: "s" data_type: TYPE_FP32 dims: [2] zero_data: true } } }',
    "warm-up with no data": IO + 'model_warmup { name: "w" batch_size: 1 inputs { key: "IN" value { '
    "data_type: TYPE_FP32 dims: [4] } } }",
    "warm-up of a variable size": IO + 'model_warmup { name: "w" batch_size: 1 inputs { key: "IN" value { '
    "data_type: TYPE_FP32 dims: [-1] zero_data: true } } }",
}

# These are whole configs.
WHOLE_LOADS = {
    "one step": ensemble(WHOLE),
    "steps out of order": ensemble(step("plain", {"IN": "B"}, {"OUT": "Z"}), step("plain", {"IN": "A"}, {"OUT": "B"})),
    "step of version one": ensemble(step("plain", {"IN": "A"}, {"OUT": "Z"}, "model_version: 1")),
    "optional input left out": ensemble(step("lenient", {"IN": "A"}, {"OUT": "Z"})),
    "smaller batch than a step": ensemble(BATCHED, head="max_batch_size: 2"),
    "batch dimension written out": ensemble(
        BATCHED, io=tensor("input", "A", "dims: [-1, 4]") + tensor("output", "Z", "dims: [-1, 4]")
    ),
    "stream through a step": ensemble(STREAM, step("plain", {"IN": "B"}, {"OUT": "Z"})),
    "backend from the file's name": 'default_model_filename: "model.py"',
}
WHOLE_REFUSED = {
    "platform python": 'platform: "python"',
    "platform of another backend": 'backend: "onnxruntime" platform: "tensorrt_plan"',
    "ensemble with no scheduling": 'platform: "ensemble"',
    "ensemble with a backend": ensemble(WHOLE, head=PYTHON),
    "ensemble with no platform": ensemble(WHOLE).replace('platform: "ensemble"', ""),
    "ensemble with instances": ensemble(WHOLE, head="instance_group { count: 1 }"),
    "ensemble with optimization": ensemble(WHOLE, head="optimization {}"),
    "ensemble with a cap": ensemble(WHOLE, "max_inflight_requests: 4\n"),
    "no step": ensemble(),
    "step with no version": ensemble(step("plain", {"IN": "A"}, {"OUT": "Z"}, "")),
    "missing step": ensemble(step("absent", {"IN": "A"}, {"OUT": "Z"})),
    "itself as a step": ensemble(step("m", {"A": "A"}, {"Z": "Z"})),
    "step with no outputs": ensemble(WHOLE, step("plain", {"IN": "A"}, {})),
    "tensor written twice": ensemble(WHOLE, WHOLE),
    "tensor never written": ensemble(step("pair", {"IN": "A", "IN2": "X"}, {"OUT": "Z"})),
    "tensor never read": ensemble(WHOLE, step("plain", {"IN": "A"}, {"OUT": "X"})),
    "input never read": ensemble(WHOLE, head=tensor("input", "X")),
    "output never written": ensemble(WHOLE, head=tensor("output", "X")),
    "ring of tensors": ensemble(
        step("pair", {"IN": "A", "IN2": "Z"}, {"OUT": "B"}), step("plain", {"IN": "B"}, {"OUT": "Z"})
    ),
    "no such input": ensemble(step("plain", {"IN": "A", "NO": "A"}, {"OUT": "Z"})),
    "no such output": ensemble(step("plain", {"IN": "A"}, {"NO": "Z"})),
    "input not mapped": ensemble(step("pair", {"IN": "A"}, {"OUT": "Z"})),
    "another type": ensemble(WHOLE, io=tensor("input", "A", data_type="TYPE_INT32") + tensor("output", "Z")),
    "another shape": ensemble(WHOLE, io=tensor("input", "A") + tensor("output", "Z", "dims: [5]")),
    "larger batch than a step": ensemble(BATCHED, head="max_batch_size: 8"),
    "stream joined to an input": ensemble(STREAM, step("pair", {"IN": "A", "IN2": "B"}, {"OUT": "Z"})),
    "stream beside another output": ensemble(STREAM, WHOLE, head=tensor("output", "B")),
}

CASES = {
    **{name: (PYTHON + text, True) for name, text in LOADS.items()},
    **{name: (PYTHON + text, False) for name, text in REFUSED.items()},
    **{name: (text, True) for name, text in WHOLE_LOADS.items()},
    **{name: (text, False) for name, text in WHOLE_REFUSED.items()},
}
