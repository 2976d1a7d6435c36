"""Finding one's way in a page, in a real browser."""

from dataclasses import replace

import pytest

from stallproof.cli.main import main
from stallproof.commands.replay.view import ReplayView
from stallproof.spec.results.findings import CheckReport, Level
from tests.reports import records
from tests.support import DATA, ROOT

EXAMPLES = ROOT / "examples"
LONG_NAME = "a_model_whose_name_goes_on_for_a_very_long_time_and_then_some"
# For each command, its command line. Where that is slow or needs a server, a record.
PAGES = {
    "alerts": ["alerts", EXAMPLES / "consumer-drift"],
    "audit": records.audit_report(LONG_NAME),
    "check": ["check", EXAMPLES / "consumer-drift", EXAMPLES / "autoscaler", DATA / "cases/self-call"],
    "diagnose": ["diagnose", DATA / "live/head-of-line.json"],
    "explain": ["explain", "consumer-drift"],
    "forecast": ["forecast", EXAMPLES / "consumer-drift.fixed/ranker", "--rate", 50, "--run-ms", "1:8", "--p99", 9],
    "replay": ReplayView(records.replay_report(LONG_NAME), "scenario.json"),
    "simulate": ["simulate", EXAMPLES / "scenario.json", "--query", records.QUERY, "--scrape-interval", 0.1],
    "verify": records.verify_report(LONG_NAME),
}
every_command = pytest.mark.parametrize("command", PAGES)
UNFOLD = "document.querySelectorAll('details').forEach((each) => { each.open = true })"
IN_VIEW = "[...document.querySelectorAll('main > section[id]')].filter((e) => e.checkVisibility()).map((e) => e.id)"
CLIPPED = """[...document.querySelectorAll('{}')].filter((e) => e.checkVisibility() &&
    (e.scrollWidth > e.clientWidth + 1 || {} && e.scrollHeight > e.clientHeight + 1)).map((e) => e.textContent)"""
BROKEN_WORDS = r"""[...document.querySelectorAll('td')].flatMap((cell) => {
    const walker = document.createTreeWalker(cell, NodeFilter.SHOW_TEXT), range = new Range(), broken = [];
    for (let node; (node = walker.nextNode()); )
        for (const word of node.data.matchAll(/(?<![^\s-])[a-z]{2,12}(?![^\s-])/g)) {
            range.setStart(node, word.index); range.setEnd(node, word.index + word[0].length);
            if (range.getClientRects().length > 1) broken.push(word[0]);
        }
    return broken })"""


def fleet():
    """60 models, of which 50 have a finding."""
    rules = [("call-cycle", Level.ERROR), ("load-error", Level.ERROR), ("idle-instances", Level.WARNING)]
    findings = [
        records.finding(f"m{n}", *rules[n % 3], example=records.hang(f"m{n}") if n % 3 == 0 else None)
        for n in range(50)
    ]
    note = records.finding("m0", "lost-wakeup", Level.NOTE, models=tuple(f"m{n}" for n in range(60)))
    return CheckReport(records.ASSUMED, findings=(*findings, note))


def top_of(shown, selector):
    return shown.value(f"document.querySelector('{selector}').getBoundingClientRect().top")


def test_every_command_has_its_page_here():
    assert set(PAGES) == set(main.list_commands(None))


@every_command
def test_each_link_leads_somewhere(page, command):
    shown = page(PAGES[command])
    ids = shown.value("[...document.querySelectorAll('[id]')].map((e) => '#' + e.id)")
    assert len(ids) == len(set(ids))
    for link in shown.value("[...document.links].map((e) => e.getAttribute('href'))"):
        assert link in ids or link.startswith("https://github.com/triton-inference-server/")
    assert shown.value("document.title") != f"stallproof {command}"
    assert shown.complaints() == []


@every_command
def test_nothing_is_out_of_view_on_a_phone(page, command):
    shown = page(PAGES[command], width=360)
    shown.value(UNFOLD)
    assert shown.value("document.documentElement.scrollWidth") <= 360
    assert shown.value(CLIPPED.format(".scroll:not(.strip), pre", "false")) == []


@pytest.mark.parametrize("shown_page", [*PAGES.values(), ["explain"]], ids=[*PAGES, "every rule"])
def test_no_table_breaks_an_ordinary_word_on_a_phone(page, shown_page):
    shown = page(shown_page, width=360)
    shown.value(UNFOLD)
    assert shown.value(BROKEN_WORDS) == []


def test_the_index_lists_numbered_models_in_the_order_of_their_numbers(page):
    findings = tuple(records.finding(f"m{n}", "load-error", Level.ERROR) for n in (10, 11, 2))
    shown = page(CheckReport(records.ASSUMED, findings=findings))
    assert shown.texts(".links a") == shown.texts('[name="name"] option')[1:] == ["m2", "m10", "m11"]


@every_command
def test_nothing_is_clipped_in_print(page, command):
    shown = page(PAGES[command], width=700, media="print")
    assert shown.value("document.documentElement.scrollWidth") <= 700
    assert shown.value(CLIPPED.format(".scroll, .links, pre", "true")) == []
    assert shown.value("[...document.querySelectorAll('details > *')].every((e) => e.checkVisibility())")


@every_command
def test_the_keyboard_copies_each_piece_of_code(page, command):
    shown = page(PAGES[command])
    shown.devtools("Browser.grantPermissions", permissions=["clipboardReadWrite", "clipboardSanitizedWrite"])
    shown.value(UNFOLD)
    pieces = shown.value("[...document.querySelectorAll('pre')].map((e) => e.textContent)")
    assert pieces or command in ("diagnose", "replay", "verify")
    for number, piece in enumerate(pieces):
        shown.value(f"document.querySelectorAll('.copy')[{number}].focus()")
        shown.press("Enter")
        assert shown.value("navigator.clipboard.readText()") == piece


def test_without_a_clipboard_the_code_is_selected(page):
    shown = page(records.simulate_report())
    shown.value("Object.defineProperty(navigator, 'clipboard', {value: undefined}) && null")
    shown.click(".copy")
    assert (shown.value("getSelection().toString()"), shown.texts(".copy")) == (records.QUERY, ["Selected"])


@pytest.mark.parametrize("scripts", [True, False])
def test_one_click_leads_to_a_models_finding_and_one_back(page, scripts):
    shown = page(fleet(), scripts=scripts)
    assert 0 < top_of(shown, '#index [data-name="m37"]') < 900
    shown.click('#index [data-name="m37"]')
    assert 0 <= top_of(shown, "#load-error-m37") < 50
    shown.click("#load-error-m37 .back")
    assert 0 <= top_of(shown, "#index") < 50
    assert shown.value("document.querySelector('.filter').checkVisibility()") == scripts


def test_the_filter_narrows_by_model_level_rule_and_word(page):
    shown = page(fleet())
    shown.click('[name="name"] [value="m4"]')
    assert shown.value(IN_VIEW) == ["load-error-m4", "lost-wakeup-m0"]
    shown.click('[name="kind"] [value="note"]')
    assert (shown.value(IN_VIEW), shown.texts("output")) == (["lost-wakeup-m0"], ["1 of 51"])
    shown = page(fleet())
    shown.click('[name="group"] [value="idle-instances"]')
    assert len(shown.value(IN_VIEW)) == 16
    shown.click('[name="words"]')
    shown.press(*"M47")
    assert shown.value(IN_VIEW) == ["idle-instances-m47"]


def test_a_link_to_what_the_filter_hides_shows_it(page):
    shown = page(fleet())
    shown.click('[name="kind"] [value="note"]')
    shown.value(
        "new Promise((done) => { addEventListener('hashchange', () => done()); location.hash = 'load-error-m4' })"
    )
    assert "load-error-m4" in shown.value(IN_VIEW)


def test_repeated_traces_are_folded_and_every_model_is_named(page):
    shown = page(fleet())
    assert (
        shown.value("[...document.querySelectorAll('.trace')].map((e) => e.checkVisibility())") == [True] + [False] * 16
    )
    assert "m58 and m59" in shown.texts("#lost-wakeup-m0")[0]


def test_a_verdict_leads_to_its_evidence_and_back(page):
    shown = page(records.verify_report(), width=360)
    shown.click("#verdicts td.best a")
    assert "steps are atomic" in shown.texts(":target")[0]
    shown.click(":target .back")
    assert shown.value("document.querySelector(':target').id") == "verdicts"
    ground = "getComputedStyle(document.querySelector('td.{} a')).backgroundColor"
    assert shown.value(ground.format("best")) != shown.value(ground.format("good"))


def test_refuted_claims_come_first_and_can_be_filtered(page):
    shown = page(records.audit_report())
    assert shown.value(IN_VIEW)[:3] == ["pooled", "never-starves", "merge-leaks"]
    shown.click('[name="group"] [value="server#8870"]')
    assert shown.value(IN_VIEW) == ["merge-leaks", "lock-order", "source"]
    assert shown.value("document.querySelector('#merge-leaks p a').href").endswith("/server/issues/8870")


def test_the_lock_graph_marks_what_patches_add_and_explains_a_self_edge(page):
    report = records.verify_report()
    released = report.results[4]
    edge = replace(released.lock_graph.edges[0], held="wake_mu")
    graph = replace(
        released.lock_graph, edges=(*released.lock_graph.edges, edge), same_name=(replace(edge, taken="wake_mu"),)
    )
    patched = replace(released, behaviour=report.results[3].behaviour, lock_graph=graph)
    shown = page(replace(report, results=(released, patched)))
    assert shown.texts(".arrow.added") == ["wake_mu -> limiter_mu at `batcher.cc:10`"]
    assert "so it is no cycle" in shown.texts("#lock-order-patched")[0]


def test_a_line_number_is_never_broken(page):
    findings = tuple(records.finding(file="f" * length, line=19) for length in range(20, 70))
    shown = page(CheckReport(records.ASSUMED, findings=findings), width=360)
    lines = """[...document.querySelectorAll('h2 code')].map((code) => {
        const walker = document.createTreeWalker(code, NodeFilter.SHOW_TEXT), range = new Range();
        const last = walker.lastChild();
        range.setStart(last, last.length - 4); range.setEnd(last, last.length);
        return range.getClientRects().length })"""
    assert shown.value(lines) == [1] * 50
