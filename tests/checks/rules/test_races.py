"""`mixed-shapes` and `lost-wakeup`: each condition is needed, and the counterexample breaks its property."""

import json

import pytest

from tests.readers.models.repos import LIMITER, check, found, model
from tests.support import cli_json

STALE = """max_batch_size: 8 input { name: "X" data_type: TYPE_FP32 dims: -1 }
instance_group { count: 2 kind: KIND_CPU }
dynamic_batching { preferred_batch_size: [2, 8] max_queue_delay_microseconds: 20000
default_queue_policy { default_timeout_microseconds: 2000000 } }"""
FULL = """max_batch_size: 4 instance_group { count: 1 kind: KIND_CPU }
dynamic_batching { default_queue_policy { max_queue_size: 12 } }"""


def violations(finding, tmp_path):
    (tmp_path / ".saved.json").write_text(json.dumps(finding["counterexample"]))
    return cli_json("simulate", tmp_path / ".saved.json")[1]["violations"]


@pytest.mark.parametrize(
    ("change", "flags"),
    [
        (("", ""), []),
        (("", ""), [LIMITER]),
        (("dims: -1", "dims: 4 optional: true"), []),
        (("20000\n", "5\n"), []),
        (("[2, 8]", "[1, 2, 4, 8]"), []),
        (("default_queue_policy {", "priority_levels: 2 default_priority_level: 1 default_queue_policy {"), []),
    ],
)
def test_unlike_shapes_share_a_batch(tmp_path, change, flags):
    model(tmp_path, "m", STALE.replace(*change))
    (finding,) = found(check(tmp_path, *flags), "mixed-shapes")
    assert "uniform-batches" in violations(finding, tmp_path)


@pytest.mark.parametrize(
    ("change", "flags"),
    [
        (("dims: -1", "dims: 4"), []),
        (("dims: -1", "dims: -1 allow_ragged_batch: true"), []),
        (("count: 2", "count: 1"), []),
        (("[2, 8]", "[8]"), []),
        (("[2, 8]", "[7, 8]"), []),
        (("20000\n", "0\n"), []),
        (("default_timeout_microseconds", "max_queue_size"), []),
        (("", ""), ["--patch=rescan-new-payload"]),
    ],
)
def test_each_condition_of_mixed_shapes_is_needed(tmp_path, change, flags):
    model(tmp_path, "m", STALE.replace(*change))
    assert not found(check(tmp_path, *flags), "mixed-shapes")


@pytest.mark.parametrize(
    ("change", "flags", "level"),
    [
        (("", ""), [], "warning"),
        (("", ""), [LIMITER], "warning"),
        (("12", "50000"), [], "warning"),
        (("default_queue_policy", "max_queue_delay_microseconds: 900000 default_queue_policy"), [], "warning"),
        (("KIND_CPU", "KIND_GPU"), [], "warning"),
        (("count: 1", "count: 2"), [], "note"),
        (("max_queue_size", "default_timeout_microseconds"), [], "note"),
    ],
)
def test_a_lost_wakeup_is_a_warning_for_one_instance_behind_a_cap(tmp_path, change, flags, level):
    model(tmp_path, "m", FULL.replace(*change))
    (finding,) = found(check(tmp_path, *flags), "lost-wakeup")
    assert finding["level"] == level
    assert level == "note" or "no-lost-wakeup" in violations(finding, tmp_path)
