"""Sharing work among copies of a template changes no report."""

import pytest

from tests.readers.models.repos import LEAKY, check, model


@pytest.mark.parametrize(
    "template",
    [
        LEAKY.replace("count: 4", "count: ${n}").replace("100", "${delay}"),
        LEAKY.replace("max_queue_size: 64", "max_queue_size: 64 default_timeout_microseconds: ${t}"),
        "max_batch_size: ${size} dynamic_batching { preferred_batch_size: [ 2 ] } instance_group { passive: true }",
    ],
)
def test_each_copy_gets_what_it_gets_alone(template, tmp_path):
    for number, name in enumerate("abcd"):
        other = 'input { name: "X" data_type: TYPE_FP32 dims: [ -1 ] }' if name == "c" else ""
        model(
            tmp_path / "all", name, "\n" * number + f'name: "{name}"\n{template}\n{other}', calls=["d"] * (name == "d")
        )
    flags = ["--gpus=1", "--triton-version=24.10", "--fail-on=warning"]
    together = check(tmp_path / "all", *flags)
    assert together["findings"]
    for name in "abcd":
        alone = check(tmp_path / "all" / name, *flags)
        own = [each for each in together["findings"] if each["models"] == [name] and each["level"] != "note"]
        assert own == [each for each in alone["findings"] if each["level"] != "note"]
        assert {each["id"] for each in together["undecided"] if name in each["models"]} == {
            each["id"] for each in alone["undecided"]
        }
