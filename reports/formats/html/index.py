"""Gathers a page's index from the sections that ask to be listed."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from stallproof.reports.document.blocks import Block, Section, Tone

FEWEST_LISTED = 3  # fewer need no index


@dataclass(frozen=True)
class IndexLink:
    name: str
    anchor: str
    repeat: int  # 1 for the first link of this name in its row


@dataclass
class IndexRow:
    kind: str
    group: str
    tone: Tone
    links: list[IndexLink] = field(default_factory=list)
    uses: Counter[str] = field(default_factory=Counter)


def index_rows(blocks: Sequence[Block]) -> list[IndexRow]:
    listed = [(block, block.listing) for block in blocks if isinstance(block, Section) and block.listing]
    rows: dict[tuple[str, str], IndexRow] = {}
    for section, listing in listed if len(listed) >= FEWEST_LISTED else ():
        row = rows.setdefault((listing.kind, listing.group), IndexRow(listing.kind, listing.group, section.tone))
        for name in listing.names:
            row.uses[name] += 1
            row.links.append(IndexLink(name, section.anchor, row.uses[name]))
    for row in rows.values():
        row.links.sort(key=lambda link: natural_order(link.name))
    return list(rows.values())


def natural_order(name: str) -> str:
    """`model_8` comes before `model_10`."""
    return re.sub("[0-9]+", lambda number: number[0].zfill(20), name.casefold())
