"""Writes docs/rules from the catalogue: `python -m tools.rule_pages`."""

from pathlib import Path

from stallproof.commands.catalogue import ENTRIES, FAMILIES
from stallproof.commands.explain.view import entry_outline
from stallproof.reports.formats.markdown import inline, outline_markdown

FOLDER = Path(__file__).resolve().parent.parent / "docs" / "rules"
NOTICE = "<!-- Written by `python -m tools.rule_pages`. Edit the rule's or property's own file, not this page. -->\n"


def index() -> str:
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


def pages() -> dict[str, str]:
    texts = {f"{name}.md": outline_markdown(entry_outline(entry), depth=1) for name, entry in ENTRIES.items()}
    return {name: NOTICE + text for name, text in {"README.md": index(), **texts}.items()}


def main() -> None:
    FOLDER.mkdir(parents=True, exist_ok=True)
    for stale in FOLDER.glob("*.md"):
        stale.unlink()
    for name, text in pages().items():
        (FOLDER / name).write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main()
