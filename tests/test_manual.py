"""The manual shows what the product does today."""

import re
import shlex

import pytest

from tests.support import ROOT, cli

README = (ROOT / "README.md").read_text()
GUIDES = "".join(page.read_text() for page in sorted((ROOT / "docs" / "guide").glob("*.md")))
SESSIONS = [
    (command, shown)
    for block in re.findall(r"```console\n(.*?)```", README + GUIDES, re.DOTALL)
    for command, shown in re.findall(r"^\$ stallproof (.*)\n((?:[^$].*\n)*)", block, re.MULTILINE)
]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").rglob("*.md"))]


@pytest.mark.parametrize(("command", "shown"), SESSIONS, ids=[command for command, _ in SESSIONS])
def test_the_manual_shows_real_output(command, shown, monkeypatch):
    """A line of `...` stands for any lines."""
    monkeypatch.chdir(ROOT)
    monkeypatch.setenv("COLUMNS", "100")
    pattern = "".join(r"(?:.*\n)*" if line == "..." else re.escape(line) + "\n" for line in shown.splitlines())
    output = cli(*shlex.split(command)).stdout
    assert re.fullmatch(pattern, output), output


def test_the_readme_opens_with_targets_that_exist():
    opening = re.findall(r"^make (\w+)", README, re.MULTILINE)
    assert opening == ["verify", "test"]
    assert all(f"\n{target}:" in (ROOT / "Makefile").read_text() for target in opening)
    assert len(SESSIONS) == (README + GUIDES).count("\n$ ")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("example", sorted((ROOT / "examples").glob("*.fixed")), ids=lambda example: example.stem)
def test_each_example_has_a_fault_that_its_twin_cures(example):
    assert (cli("check", example.with_suffix("")).exit_code, cli("check", example).exit_code) == (1, 0)
