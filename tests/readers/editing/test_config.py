import pytest

from stallproof.readers.editing.config import with_field

CONFIG = """\
# Ours.
max_batch_size : 8;  # tuned
instance_group [
\t{ count: 2, kind: KIND_CPU },
\t{ count: {{ n }} }
]
dynamic_batching {
    preferred_batch_size: [ 2, 4 ]
    default_queue_policy { max_queue_size: 64 }  # capped
    priority_queue_policy {
        # the urgent ones
        key: 1
    }
}"""


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("path", "value", "old", "new"),
    [
        ("max_batch_size", "16", ": 8;", ": 16;"),
        ("max_batch_size", None, "max_batch_size : 8;  #", "#"),
        ("instance_group.0.count", "1", "count: 2", "count: 1"),
        ("instance_group.0.count", None, "count: 2, ", ""),
        ("instance_group.1.count", "3", "{{ n }}", "3"),
        ("instance_group.1.passive", "true", "{{ n }} }", "{{ n }} passive: true }"),
        ("instance_group.0", None, "\t{ count: 2, kind: KIND_CPU },\n", ""),
        ("instance_group.1", None, ",\n\t{ count: {{ n }} }", ""),
        ("instance_group.2", "{ count: 1 }", "    }\n}", "    }\n}\ninstance_group { count: 1 }"),
        ("dynamic_batching.preferred_batch_size", "[8]", "[ 2, 4 ]", "[8]"),
        ("dynamic_batching.preferred_batch_size", None, "    preferred_batch_size: [ 2, 4 ]\n", ""),
        ("dynamic_batching.default_queue_policy.max_queue_size", None, "max_queue_size: 64 ", ""),
        ("dynamic_batching.priority_levels", "2", "    }\n}", "    }\n    priority_levels: 2\n}"),
        ("dynamic_batching.priority_queue_policy.0.value.a", "1", "key: 1\n", "key: 1\n        value { a: 1 }\n"),
        (
            "dynamic_batching.priority_queue_policy",
            None,
            "priority_queue_policy {\n        # the urgent ones\n        key: 1\n    }",
            "# the urgent ones",
        ),
        ("sequence_batching.direct", None, "", ""),
    ],
)
def test_only_the_field_changes(path, value, old, new, newline):
    assert old in CONFIG
    expected = CONFIG.replace(old, new).replace("\n", newline)
    assert with_field(CONFIG.replace("\n", newline), path, value) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [("", "a { b: 1 }\n"), ("# x\n", "# x\na { b: 1 }\n"), ("a {}", "a { b: 1 }"), ("a: <\n>\n", "a: <\n  b: 1\n>\n")],
)
def test_a_first_field(text, expected):
    assert with_field(text, "a.b", "1") == expected
