"""Writes docs/reference/releases.md from the table of releases: `python -m tools.release_page`."""

from pathlib import Path

from stallproof.spec.triton.releases import (
    DEFAULT_RELEASE,
    FIELD_SINCE,
    NEWEST_KNOWN,
    OLDEST_MODELLED,
    OLDEST_TRIED,
    ReleaseTrait,
)

PAGE = Path(__file__).resolve().parent.parent / "docs" / "reference" / "releases.md"


def _span(trait: ReleaseTrait) -> str:
    if trait.since and trait.until:
        return f"{trait.since} to {trait.until.plus_months(-1)}"
    return f"From {trait.since}" if trait.since else f"Before {trait.until}" if trait.until else "All"


def _row(trait: ReleaseTrait) -> str:
    return f"| {_span(trait)} | {trait.effect} | {trait.source or ''} |"


def page() -> str:
    traits = "\n".join(map(_row, ReleaseTrait))
    fields = "\n".join(f"| `{name}` | {since} |" for name, since in FIELD_SINCE.items())
    return f"""\
<!-- Written by `python -m tools.release_page`. Edit spec/triton/releases.py, not this page. -->
# Triton's releases

A release is named after its container, such as 24.10, or after its server, such as 2.51. Either form is accepted.

| Where | The release |
|---|---|
| `check` | `--triton-version`, else the settings file, else the launcher that serves the repository |
| `check`, if none of these states it | Each from {OLDEST_TRIED} to {NEWEST_KNOWN}, but for those that lack a field \
which a config uses |
| `verify`, and a scenario with no `triton_version` | {DEFAULT_RELEASE} |
| One newer than {NEWEST_KNOWN} | Taken to act as {NEWEST_KNOWN} does. The report says so. |
| One older than {OLDEST_MODELLED} | Checked, but its rate limiter has hangs at load, reload and unload that are not \
modelled. The report says so. |

A finding says on which of the releases tried it holds; in JSON, `releases` lists them. Where a later release cures it,
its first fix is that upgrade. The upgrade is checked like any other fix: it skips a release that would leave the same
models with another error, and names any error that newer releases bring.

## What differs

A source is a commit or a pull request of
[triton-inference-server/core](https://github.com/triton-inference-server/core), unless it names the server's
repository. The tests run a real 24.10; what other releases do is read from their source.

| Releases | What happens | Source |
|---|---|---|
{traits}

## Fields that older releases refuse

| Field | From |
|---|---|
{fields}
"""


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
