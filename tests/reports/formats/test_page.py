"""The HTML page, in a real browser."""

import pytest

from tests.reports import records


@pytest.mark.parametrize("make", records.REPORTS)
def test_a_page_fits_a_phone_and_loads_nothing(page, make):
    shown = page(make("a_model_whose_name_goes_on_for_a_very_long_time<script>alert(1)</script>"), width=360)
    shown.value("document.querySelectorAll('details').forEach((each) => { each.open = true })")
    assert shown.value("document.documentElement.scrollWidth") <= 360
    assert shown.value("performance.getEntriesByType('resource').length") == 0
    assert shown.complaints() == []


def test_the_policy_stops_any_other_script(page):
    shown = page(records.leak())
    shown.value("document.body.append(Object.assign(document.createElement('script'), {text: 'window.ran = true'}))")
    assert shown.value("window.ran") is None
    assert "Content Security Policy" in shown.complaints()[0]


def test_the_page_names_the_step_that_lost_the_count(page):
    shown = page(records.leak())
    assert "Step 5 breaks consumer-count. ranker/0 merges 2 payloads and runs r1, r2" in shown.texts(".verdict")[0]
    assert shown.texts(".trace .labels bdi") == ["client", "ranker/batcher", "ranker/0", "ranker/1"]
    left = "document.querySelector('{}').getBBox().x"
    assert shown.value(left.format(".lost")) == shown.value(left.format(".marked .cursor"))


def test_the_keyboard_steps_through(page):
    shown = page(records.leak())
    assert shown.texts(".now") == ["Step 5 at 4 ms, ranker/0: merges 2 payloads and runs r1, r2 (idle: 1, count: 0)"]
    keys = [
        ("ArrowLeft", 4),
        ("Tab", 4),
        ("Tab", 4),
        ("End", 7),
        ("ArrowRight", 7),
        ("Home", 1),
        ("ArrowRight", 2),
        ("v", 5),
    ]
    for key, step in keys:
        shown.press(key)
        assert shown.texts(".now")[0].startswith(f"Step {step} ")
        assert shown.texts(".column.current text:not(.name), tr.current td:first-child") == [str(step)] * 2


def test_keys_go_to_the_trace_in_view(page):
    shown = page(records.check_report())
    shown.value("document.querySelectorAll('.trace')[1].scrollIntoView()")
    shown.press("ArrowLeft")
    assert [text[:6] for text in shown.texts(".now")] == ["Step 5", "Step 4"]


def test_the_page_draws_who_waits_for_whom(page):
    shown = page(records.hang())
    assert shown.texts(".waits .node.on-cycle text") == ["caption/0", "tag/0"]
    assert len(shown.texts(".waits .arrow.on-cycle")) == 2
    assert shown.texts(".waits li")[0] == "caption/0 -> tag/0: waits for its call to tag"


def test_the_lock_graph_shows_its_cycle(page):
    shown = page(records.audit_report())
    assert len(shown.texts(".locks")) == 2
    assert shown.texts(".locks .node.on-cycle text") == ["limiter_mu", "ranker"]


def test_true_and_reported_waits_are_drawn_to_scale(page):
    shown = page(records.check_report())
    true, read = (shown.value(f"document.querySelector('.bars .value.{n}').getBBox().width") for n in ("plain", "bad"))
    assert read / true == pytest.approx(0.495, abs=0.01)
    assert page(records.simulate_report()).texts(".plot .key") == [
        "true mean wait (us)",
        "query gives",
        "pending requests",
    ]


def luminance(colour):
    parts = [int(colour[start : start + 2], 16) / 255 for start in (1, 3, 5)]
    linear = [part / 12.92 if part <= 0.04045 else ((part + 0.055) / 1.055) ** 2.4 for part in parts]
    return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2]


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_each_colour_of_text_can_be_read(page, scheme):
    shown = page(records.leak(), scheme=scheme)

    def of(name):
        return luminance(shown.value(f"getComputedStyle(document.body).getPropertyValue('--{name}')")) + 0.05

    grounds = [of(name) for name in ("page", "card", "stripe")]
    assert all((ground > 0.5) == (scheme == "light") for ground in grounds)
    for ink in map(of, ("ink", "quiet", "good", "info", "warn", "bad", "count", "violet")):
        assert all(max(ink / ground, ground / ink) >= 4.5 for ground in grounds)
