"""Writes docs/rules from the catalogue: `python -m tests.reports.rule_pages`."""

from stallproof.commands.catalogue import ENTRIES, FAMILIES
from stallproof.commands.explain.view import entry_outline
from stallproof.reports.formats.markdown import inline, outline_markdown
from tests.support import ROOT

FOLDER = ROOT / "docs" / "rules"
NOTICE = (
    "<!-- Written from spec/catalogue.py by `python -m tests.reports.rule_pages`. Edit the entry, not this page. -->\n"
)


def index():
    lines = ["# Rules and properties", "", "`stallproof explain ID` shows each of these pages in a terminal."]
    for title, entries in FAMILIES.items():
        levelled = any(entry.level for entry in entries)
        lines += ["", f"## {title}", ""]
        lines += (
            ["| Rule | Gravest level | Fault |", "|---|---|---|"] if levelled else ["| Property | Says |", "|---|---|"]
        )
        for entry in entries:
            cells = [f"[`{entry.id}`]({entry.id}.md)", entry.level, inline(entry.summary).rstrip(".")]
            lines.append(f"| {' | '.join(filter(None, cells))} |")
    return "\n".join(lines) + "\n"


def pages():
    texts = {f"{name}.md": outline_markdown(entry_outline(entry), depth=1) for name, entry in ENTRIES.items()}
    return {name: NOTICE + text for name, text in {"README.md": index(), **texts}.items()}


def main():
    FOLDER.mkdir(parents=True, exist_ok=True)
    for stale in FOLDER.glob("*.md"):
        stale.unlink()
    for name, text in pages().items():
        (FOLDER / name).write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main()
