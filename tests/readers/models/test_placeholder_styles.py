"""Templates of each style give the same findings as `${NAME}` does."""

import pytest

from tests.readers.models.repos import LEAKY, check, errors, found, model, open_ids

STYLES = ["{{ SIZE }}", "{{SIZE|default(8)}}", "{{ .Values.SIZE }}", "#SIZE", "SIZE", "<SIZE>", "@SIZE@", "__SIZE__"]
NAMES = [
    "config.pbtxt.template",
    "config_template.pbtxt",
    "config.pbtxt.j2",
    "config.template.pbtxt",
    "config.pbtxt.in",
]


def template(root, text, name="config.pbtxt.j2"):
    (model(root, "m", None) / name).write_text(text)
    return root


@pytest.mark.parametrize("name", NAMES)
def test_a_template_is_its_models_config(name, tmp_path):
    (finding,) = found(check(template(tmp_path, 'name: "MODEL"\n' + LEAKY, name)), "consumer-drift")
    assert (finding["file"].endswith(name), check(tmp_path)["undecided"]) == (True, [])


@pytest.mark.parametrize("name", ["config.pbtxt", "config_template.pbtxt"])
@pytest.mark.parametrize("style", STYLES)
def test_a_placeholder_is_an_unknown_that_set_fills(style, name, tmp_path):
    template(tmp_path, LEAKY.replace("max_batch_size: 8", f"max_batch_size: {style}"), name)
    assert (errors(check(tmp_path)), open_ids(check(tmp_path))) == ([], ["placeholder:SIZE"])
    assert errors(check(tmp_path, "--set", "SIZE=8")) == ["consumer-drift"]
    assert errors(check(tmp_path, "--rendered")) == ["load-error"]


@pytest.mark.parametrize(
    "more",
    [
        'input [{ name: "X" data_type: DTYPE dims: [ height, #WIDTH, 3 ] }]',
        """parameters { key: "k" value { string_value: "{{ k | default('{}') }}" } }""",
        '{# a\nnote #}{% for k in keys %}parameters { key: "{{ k }}" value {} }{% else %}x{% endfor %}',
        '{{- if .Values.k }}\nparameters { key: "k" value {} }\n{{- end }}',
    ],
)
def test_what_does_not_bear_on_scheduling_leaves_a_finding_at_its_line(more, tmp_path):
    report = check(template(tmp_path, f"{more}\n{LEAKY}"))
    assert [each["line"] for each in report["findings"] if each["level"] == "error"] == [6 + more.count("\n")]
    assert errors(report) == ["consumer-drift"]


def test_pythons_format(tmp_path):
    text = LEAKY.replace("{", "{{").replace("}", "}}").replace("size: 8", "size: {size}")
    assert open_ids(check(template(tmp_path, text))) == ["placeholder:size"]


@pytest.mark.parametrize(
    "text", ["{% if batch %}dynamic_batching {}{% endif %}", '{% include "base" %}', "max_batch_size: [[ size ]]"]
)
def test_a_template_that_cannot_be_followed_is_neither_an_error_nor_a_pass(text, tmp_path):
    report = check(template(tmp_path, text))
    assert (report["exit"], open_ids(report)) == (3, ["template:m"])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("config.pbtxt", "max_batch_size: eight"),
        ("config.pbtxt", "instance_group { kind: GPU }"),
        ("config.pbtxt", "instance_group { passive: TRUE }"),
        ("config.pbtxt.j2", "instance_group { kind: KIND_GPUS }"),
        ("config.pbtxt.j2", "max_batch_sise: {{ size }}"),
    ],
)
def test_a_slip_is_still_an_error(name, text, tmp_path):
    assert errors(check(template(tmp_path, text, name))) == ["load-error"]


def test_a_comment_before_a_value_is_a_comment(tmp_path):
    model(tmp_path, "m", LEAKY.replace("max_batch_size: 8", "# {{ if\nmax_batch_size: #TUNED\n 8"))
    assert errors(check(tmp_path)) == ["consumer-drift"]
