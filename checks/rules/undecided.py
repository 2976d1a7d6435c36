"""Groups the rules that were left open by the unknown that would settle them."""

import json
import re
import shlex
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from stallproof.checks.rules.rule import OpenQuestion
from stallproof.spec.inputs.deployment import Gap, Unknown
from stallproof.spec.results.findings import Level, Undecided


def undecided(questions: Iterable[OpenQuestion], fail_on: Level) -> Iterator[Undecided]:
    """A placeholder is one cause in every file that has it. Any other unknown belongs to its model."""
    by_cause: dict[tuple[str, str], list[OpenQuestion]] = defaultdict(list)
    for each in questions:
        if each.level.at_least(fail_on):
            unknown = each.unknown
            home = "" if unknown.gap is Gap.PLACEHOLDER else unknown.file
            by_cause[f"{unknown.gap}:{unknown.name}", home].append(each)
    for (name, _), alike in sorted(by_cause.items()):
        rules = tuple(sorted({each.rule for each in alike}))
        unknowns = list(dict.fromkeys(each.unknown for each in alike))
        reason, settle = _words(unknowns)
        level = next(level for level in Level if any(each.level is level for each in alike))
        models = tuple(dict.fromkeys(model for each in alike for model in each.models))
        yield Undecided(name, unknowns[0].file, reason, settle, rules, level, models, unknowns[0].line)


def _words(unknowns: Sequence[Unknown]) -> tuple[str, str]:
    first = unknowns[0]
    name, why = first.name, f": {first.detail.rstrip('.')}." if first.detail else "."
    table = f"[models.{name if re.fullmatch(r'[A-Za-z0-9_-]+', name) else json.dumps(name)}]"
    match first.gap:
        case Gap.PLACEHOLDER:
            files = len({unknown.file for unknown in unknowns})
            where = f", here and in {files - 1} more of the files" if files > 1 else ""
            return f"`${{{name}}}` has no value{where}.", f"Pass `--set {shlex.quote(f'{name}=VALUE')}`."
        case Gap.AUTO_COMPLETE:
            return (
                f"The backend can set max_batch_size of {name} as it loads, to a value that the files do not show.",
                "Write max_batch_size in the config, or pass `--server-args=--disable-auto-complete-config`.",
            )
        case Gap.UNRESOLVED_CALL:
            return (
                f"{name} waits for a call whose callee is not known{why}",
                f'List the models that it can call in stallproof.toml:\n  {table}\n  calls = ["MODEL"]',
            )
        case Gap.UNCLEAR_CALL:
            return (
                f"It is not clear whether {name} keeps its instance through this call{why}",
                f"Say in stallproof.toml whether execute waits for it:\n  {table}\n  holds = true",
            )
        case Gap.UNREADABLE:
            return f"The config of {name} could not be read{why}", "Make it readable, or leave it out with --exclude."
        case Gap.TEMPLATE:
            return (
                f"The config of {name} is a template that cannot be read as it stands{why}",
                "Render it and check the result, then leave the template out with --exclude.",
            )
        case Gap.SEARCH:
            return (
                f"The search neither confirmed a fault in {name} nor ruled one out{why}",
                "Try your own traffic with `stallproof simulate`, then suppress this item with a reason.",
            )
