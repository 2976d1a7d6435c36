"""Each file that was not read, as an undecided item with its way out."""

import shlex

from stallproof.checks.rules.words import some
from stallproof.readers.files import shown
from stallproof.readers.unread import Skipped, UnreadFiles
from stallproof.spec.results.findings import Level, Undecided


def unread_item(unread: UnreadFiles) -> Undecided:
    first = unread.paths[0]
    file, name = shown(first), first.name
    leave_out = f"leave it out with `--exclude {shlex.quote(file)}`"
    match unread.kind:
        case Skipped.CONFIG:
            name, several = first.parent.name, len(unread.paths) > 1
            files = some([path.name for path in unread.paths])
            reason = f"{files} {'look like configs' if several else 'looks like a config'}, and Triton reads only "
            reason += "MODEL/config.pbtxt, so no model was checked with " + ("them." if several else "it.")
            settle = f"Check each by its name, as in `stallproof check {shlex.quote(file)}`; then {leave_out}."
            if name == "configs":
                settle += (
                    f" If the server picks it, pass `--server-args=--model-config-name={shlex.quote(first.stem)}`."
                )
        case Skipped.CONFIG_TEXT:
            reason = "This file makes a config, or a part of one, and what it makes was not checked."
            settle = f"Check the repository that it writes, or pipe a chart through `helm template`; then {leave_out}."
        case Skipped.CODE:
            reason = "This is a Python model's code, and no model that was checked runs it, so its calls are not known."
            settle = f"Check a repository that has it as MODEL/1/model.py, or {leave_out}."
        case Skipped.BIND:
            reason = "PyTriton makes this model's config as the program runs, so it was not checked."
            settle = (
                "Write what the bind sets (max_batch_size, the batcher, one instance for each infer_func) as a "
                f"MODEL/config.pbtxt, and check that; then {leave_out}."
            )
    return Undecided(f"{unread.kind}:{name}", file, reason, settle, (), Level.ERROR, line=unread.line)
