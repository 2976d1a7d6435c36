"""Settles a Python model's calls from its source, its templates and the settings file."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from stallproof.readers.models.draft import ModelDraft
from stallproof.readers.models.templates import names_in
from stallproof.spec.inputs.calls import Call
from stallproof.spec.inputs.deployment import Gap, Unknown
from stallproof.spec.inputs.settings import DeclaredCalls


@dataclass
class SettledCalls:
    by_version: dict[int, tuple[Call, ...]] = field(default_factory=dict)
    unresolved: list[Unknown] = field(default_factory=list)
    may_hold: bool = False  # one of the unresolved may keep its instance


def calls_of(draft: ModelDraft, declared: DeclaredCalls, aliases: Mapping[str, str]) -> SettledCalls:
    found = SettledCalls()
    for version in draft.versions:
        resolved, open_calls = [], []
        code = draft.code.get(version)
        for call in code.calls if code else ():
            # Where the backend is left open, this source may never run.
            unclear = call.holds is None or (call.holds and draft.config.backend != "python")
            holds = declared.holds if unclear else call.holds
            if call.callee is not None and not draft.is_template(call.callee):
                resolved.append(replace(call, holds=holds))
            else:
                open_calls.append(replace(call, holds=holds))
        if declared.calls is None:
            found.unresolved += (_unknown_callee(draft, call) for call in open_calls)
            found.may_hold |= any(call.holds is not False for call in open_calls)
        # A declared call stands for the unresolved one that keeps its instance most surely.
        unseen = Call(None, draft.file, 1, declared.holds is not False, concurrent=True)
        surest = max(open_calls, key=lambda call: (False, None, True).index(call.holds), default=unseen)
        # The arguments of that call may be meant for only some of the callees.
        surest = replace(surest, sent_without_stream=None, lacks_sequence_id=False, may_start_sequence=True)
        resolved += (replace(surest, callee=callee) for callee in declared.calls or ())
        draft.reading.warn(draft.folder, *(code.problems if code else ()))
        kept = (call for call in resolved if call.callee not in declared.denies)
        found.by_version[version] = tuple(replace(c, callee=aliases.get(c.callee or "", c.callee)) for c in kept)
    called = {call.callee for code in draft.code.values() for call in code.calls}
    for callee in declared.denies if draft.code else ():
        if callee not in called:
            place = f"{draft.reading.settings.file}:{declared.line}"
            draft.reading.warn(
                draft.folder, f"{place}: {draft.name} does not call {callee}, so there is nothing to deny"
            )
    found.unresolved = list(dict.fromkeys(found.unresolved))
    return found


def _unknown_callee(draft: ModelDraft, call: Call) -> Unknown:
    names = names_in(call.callee or "")
    if names:
        return Unknown(Gap.PLACEHOLDER, names[0], call.file, call.line)
    why = call.why_unknown or f"its name is {call.callee or 'computed at run time'}"
    return Unknown(Gap.UNRESOLVED_CALL, draft.name, call.file, call.line, why)
