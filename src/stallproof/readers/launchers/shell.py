"""Follows a shell script, without running it, to the commands that start a server or a container.

A *choice* is an `if`, `case`, `&&` or `||` whose condition the files do not settle. A *pass* follows the script once,
with one arm picked for each choice, so that every command that it finds is one that the script can really run. The
first pass takes each choice's first arm. Further passes try each other arm alone, and then the arms that changed a
command in combination.
"""

import posixpath
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from itertools import combinations, islice
from pathlib import Path

from tree_sitter import Node

from stallproof.readers.file_kinds import CONTAINER_PROGRAMS, SERVER_PROGRAMS
from stallproof.readers.files import shown
from stallproof.readers.launchers.filesystems import ContainerFiles, HostFiles, joined, text_of
from stallproof.readers.launchers.shell_syntax import Status, negated, outcome_of, raw_words, source_of, tree_of
from stallproof.readers.launchers.words import (
    LONGEST_VALUE,
    RELEASE_NUMBER,
    Expander,
    Word,
    place_of,
    unknown,
    unknowns_in,
    without_unknowns,
)
from stallproof.spec.errors import InputError
from stallproof.spec.results.servers import Place

MOST_PASSES = 64
MOST_STEPS = 50_000
DEEPEST_CALL = 12
RELEASE_VARIABLE = "NVIDIA_TRITON_SERVER_VERSION"
_SHELLS = ("sh", "bash", "dash", "ash", "zsh")
# These run the command that follows their own options.
_WRAPPERS = re.compile(
    r"exec|sudo|env|nohup|time|timeout|nice|setsid|stdbuf|taskset|numactl|tini|dumb-init|gosu|mpirun|mpiexec|srun|nsys"
    r"|singularity|apptainer|kubectl|conda|uv|python[\d.]*|nvidia_entrypoint\.sh"
)
_ONLY_PRINTS = re.compile(r"--(help|version)")
_SEARCH_PATH = ("/usr/local/bin", "/usr/bin", "/bin", "/opt/tritonserver/bin")
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)(\+?)=(.*)", re.DOTALL | re.ASCII)


Picks = Mapping[tuple[Place, int], int]  # each choice, by its place and offset, to the arm that is picked


@dataclass(frozen=True)
class Command:
    words: tuple[str, ...]
    place: Place
    folder: str
    environment: Mapping[str, str] = field(compare=False)


@dataclass
class ShellState:
    variables: dict[str, tuple[str, ...]]
    folder: str
    place: Place  # of the text that is being followed
    counts_lines: bool = False  # whether that text's lines are the file's
    functions: dict[str, tuple[Node, Place, bool]] = field(default_factory=dict)

    def copy(self) -> "ShellState":
        return replace(self, variables=dict(self.variables), functions=dict(self.functions))


class _Exit(Exception):
    pass


class _Return(Exception):
    pass


@dataclass
class Shell:
    files: HostFiles | ContainerFiles
    closed: bool = False  # as for `Expander`
    scripts: dict[Path, Node] = field(default_factory=dict)  # those that were followed
    steps: int = 0

    def commands_of_script(self, path: Path, text: str) -> list[Command]:
        """What a script can run on the host, from its own folder, with whatever arguments its user gives."""
        self.scripts[path] = tree_of(text)
        return self.commands([str(path), unknown("@")], {}, str(path.parent), Place(shown(path), 1))

    def commands(self, words: Sequence[str], environment: Mapping[str, str], folder: str, at: Place) -> list[Command]:
        """What this command line can come to run. Raises InputError for a script that is too long to follow."""
        start = ShellState({name: (value,) for name, value in environment.items()}, folder, at)

        def follow(picks: Picks, stops: bool = True) -> _Pass:
            one = _Pass(self, picks, stops)
            with suppress(_Exit, _Return):
                one.program(list(words), start.copy(), at)
            return one

        found: dict[Command, None] = {}
        seen: set[tuple[Place, int]] = set()
        waiting: list[Picks] = [{}]
        effective: list[Picks] = []
        for picks in islice(waiting, MOST_PASSES):
            done = follow(picks)
            effective += [picks] if picks and not found.keys() >= set(done.commands) else []
            found |= dict.fromkeys(done.commands)
            new = {choice: arms for choice, arms in done.choices.items() if choice not in seen}
            seen |= new.keys()
            waiting += ({**picks, choice: arm} for choice, arms in new.items() for arm in range(1, arms))
        together = (group for size in range(len(effective), 1, -1) for group in combinations(effective, size))
        for group in islice(together, MOST_PASSES // 4):
            found |= dict.fromkeys(follow({choice: arm for picks in group for choice, arm in picks.items()}).commands)
        # A script may exit unless it is given arguments, in ways that are not followed here.
        return _best_known(list(found) or follow({}, stops=False).commands)


def _best_known(commands: list[Command]) -> list[Command]:
    """An option such as `--tag) TAG=$2` only replaces a stated default by an unknown, so that pass adds nothing."""
    fewest: dict[Place, int] = {}
    for command in commands:
        fewest[command.place] = min(fewest.get(command.place, LONGEST_VALUE), len(unknowns_in(*command.words)))
    best = (command for command in commands if len(unknowns_in(*command.words)) == fewest[command.place])
    return list({(each.place, each.folder, *map(without_unknowns, each.words)): each for each in best}.values())


def _program_name(word: str) -> str:
    return posixpath.basename(word)


def _is_followed(word: str) -> bool:
    return _program_name(word) in (*SERVER_PROGRAMS, *CONTAINER_PROGRAMS, *_SHELLS) or word.endswith(".sh")


class _Pass:
    def __init__(self, shell: Shell, picks: Picks, stops: bool) -> None:
        self.shell, self.picks, self.stops = shell, picks, stops
        self.commands: list[Command] = []
        self.choices: dict[tuple[Place, int], int] = {}  # those met, with how many arms each has
        self.called: set[str] = set()
        self.output = ""  # of the last command, where that is a path
        self.depth = 0

    def pick(self, node: Node, state: ShellState, arms: int = 2) -> int:
        self.choices[state.place, node.start_byte] = arms
        return self.picks.get((state.place, node.start_byte), 0)

    def place(self, node: Node, state: ShellState) -> Place:
        return state.place._replace(line=state.place.line + node.start_point[0]) if state.counts_lines else state.place

    def expander(self, node: Node, state: ShellState) -> Expander:
        state.variables["PWD"] = (state.folder,)
        return Expander(
            state.variables, self.place(node, state), self.shell.closed, lambda text: self.output_of(text, state)
        )

    def output_of(self, text: str, state: ShellState) -> str:
        self.output = ""
        self.subshell(tree_of(text), replace(state, counts_lines=False))
        return self.output or unknown(text.strip().partition(" ")[0])

    def subshell(self, node: Node, state: ShellState) -> Status:
        with suppress(_Exit, _Return):
            return self.nested(lambda: self.sequence(node.named_children, state.copy()))
        return None

    def nested(self, follow: Callable[[], Status]) -> Status:
        if self.depth >= DEEPEST_CALL:
            return None
        self.depth += 1
        try:
            return follow()
        finally:
            self.depth -= 1

    def sequence(self, nodes: Sequence[Node], state: ShellState) -> Status:
        status: Status = True
        for node in nodes:
            status = status if node.type == "comment" else self.statement(node, state)
        return status

    def statement(self, node: Node, state: ShellState) -> Status:
        self.shell.steps += 1
        if self.shell.steps > MOST_STEPS:
            raise InputError("the script is too long to follow", *state.place)
        children = node.named_children
        match node.type:
            case "command":
                return self.command(node, state)
            case "variable_assignment" | "variable_assignments" | "declaration_command":
                for raw in [source_of(node)] if node.type == "variable_assignment" else raw_words(children):
                    self.assign(raw, node, state)
                return True
            case "unset_command":
                state.variables |= {source_of(child): () for child in children}
            case "function_definition":
                state.functions[source_of(children[0])] = (children[-1], state.place, state.counts_lines)
            case "test_command":
                return outcome_of(children[0], self.expander(node, state).word) if children else None
            case "negated_command":
                return negated(self.sequence(children, state))
            case "list" if len(node.children) >= 3:
                return self.either(node, state)
            case "if_statement":
                self.conditional(node, state)
            case "case_statement":
                self.case(node, state)
            case "for_statement":
                self.loop(node, state)
            case "while_statement":
                if self.holds(children[:-1], node, state) or node.children[0].type == "until":
                    self.sequence(children[-1:], state)
            case "subshell":
                return self.subshell(node, state)
            case "redirected_statement":
                return self.sequence(children[:1], state)
            case "pipeline" | "compound_statement" | "do_group" | "ERROR":
                return self.sequence(children, state)
        return None

    def holds(self, condition: Sequence[Node], choice: Node, state: ShellState) -> bool:
        status = self.sequence(condition, state)
        return bool(self.pick(choice, state)) if status is None else status

    def either(self, node: Node, state: ShellState) -> Status:
        """`A && B` or `A || B`. A program is taken to succeed, and a test can go either way."""
        left, operator, right = node.children[0], node.children[1], node.children[-1]
        status = outcome = self.statement(left, state)
        if status is None:
            outcome = bool(self.pick(operator, state)) if re.match(r"(! )?(\[|test )", source_of(left)) else True
        if outcome != (operator.type == "&&"):
            return status
        last = self.statement(right, state)
        return None if status is None else last

    def conditional(self, node: Node, state: ShellState) -> None:
        clauses = [child for child in node.children if child.type in ("elif_clause", "else_clause")]
        for clause in (node, *clauses):
            parts = [child for child in clause.children if child not in clauses]
            then = next((index for index, part in enumerate(parts) if part.type == "then"), 0)
            if self.holds([part for part in parts[:then] if part.is_named], clause, state):
                self.sequence([part for part in parts[then:] if part.is_named], state)
                return

    def case(self, node: Node, state: ShellState) -> None:
        expander = self.expander(node, state)
        value = expander.word(source_of(node.child_by_field_name("value")))
        arms = [child for child in node.named_children if child.type == "case_item"]
        patterns = [arm.children_by_field_name("value") for arm in arms]
        if unknowns_in(value):
            taken = arms[self.pick(node, state, len(arms)) :][:1] if arms else []
        else:
            fits = (any(fnmatchcase(value, expander.word(source_of(each))) for each in own) for own in patterns)
            taken = [arm for arm, fit in zip(arms, fits, strict=True) if fit][:1]
        for arm in taken:
            self.sequence(arm.named_children, state)

    def loop(self, node: Node, state: ShellState) -> None:
        expander, name = self.expander(node, state), source_of(node.child_by_field_name("variable"))
        raws = raw_words(node.children_by_field_name("value")) or ['"$@"']
        for value in [word for raw in raws for word in expander.words(raw)][:100]:
            state.variables[name] = (unknown(name) if re.search(r"[*?{]", value) else value,)
            self.sequence(node.named_children[-1:], state)

    def assign(self, raw: str, node: Node, state: ShellState) -> None:
        if not (assignment := _ASSIGNMENT.fullmatch(raw)):
            return
        name, adds, value = assignment.groups()
        expander, before = self.expander(node, state), state.variables.get(name, ()) if adds else ()
        if value.startswith("(") and value.endswith(")"):
            items = re.sub(r"(?m)(^|\s)#.*", "", value[1:-1])
            state.variables[name] = (*before, *expander.words(items))[:1_000]
        else:
            word = expander.word(value)
            state.variables[name] = ((before[0] + word)[:LONGEST_VALUE] if before else word,)

    def command(self, node: Node, state: ShellState) -> Status:
        parts = [child for child in node.named_children if not child.type.endswith(("_redirect", "comment"))]
        raws = raw_words(parts)
        prefix = next((index for index, raw in enumerate(raws) if not _ASSIGNMENT.match(raw)), len(raws))
        # The grammar takes a line of several assignments for the prefix of the next line's command.
        if prefix < len(parts) and re.search(r"[^\\]\n", source_of(node)[: parts[prefix].start_byte - node.start_byte]):
            for raw in raws[:prefix]:
                self.assign(raw, node, state)
            raws, prefix = raws[prefix:], 0
        words: list[str] = [word for raw in raws[prefix:] for word in self.expander(node, state).words(raw)]
        state = state.copy() if prefix else state
        for raw in raws[:prefix]:
            self.assign(raw, node, state)
        if not words:
            return None
        if words[0] in state.functions:
            return self.call(words[0], words[1:], state)
        return self.builtin(words, state, self.place(node, state))

    def call(self, name: str, arguments: Sequence[str] | None, state: ShellState) -> Status:
        body, place, counts_lines = state.functions[name]
        self.called.add(name)
        outer = state.variables.get("@")
        _set_arguments(state, arguments)
        try:
            with suppress(_Return):
                self.nested(lambda: self.statement(body, replace(state, place=place, counts_lines=counts_lines)))
        finally:
            _set_arguments(state, outer)
        return None

    def builtin(self, words: list[str], state: ShellState, place: Place) -> Status:
        operands = [word for word in words[1:] if not word.startswith("-")]
        match words:
            case ["true" | ":" | "false", *_]:
                return words[0] != "false"
            case ["exit", *_] if self.stops:
                raise _Exit
            case ["return", *_]:
                raise _Return
            case ["cd" | "pushd", *_] if operands:
                state.folder = joined(state.folder, operands[0])
            case ["pwd", *_]:
                self.output = state.folder
            case ["git", *_, "--show-toplevel"] if isinstance(self.shell.files, HostFiles):
                self.output = str(self.shell.files.checkout)
            case ["dirname", *_] if operands:
                self.output = posixpath.dirname(operands[0]) or "."
            case ["realpath" | "readlink", *_] if operands:
                self.output = joined(state.folder, operands[0])
            case ["set", *_] if "--" in words:
                _set_arguments(state, words[words.index("--") + 1 :])
            case ["shift", *_] if "@" in state.variables:
                _set_arguments(state, state.variables["@"][1:])
            case ["read", *_]:
                state.variables |= {name: (unknown(name),) for name in operands}
            case ["eval", *rest]:
                return self.text(" ".join(rest), replace(state, place=place, counts_lines=False))
            case ["source" | ".", path, *_]:
                with suppress(_Return):
                    self.script(path, state)
            case _:
                self.output = ""
                self.program(words, state, place)
                if words[0] == "exec" and operands:
                    raise _Exit
        return None

    def program(self, words: list[str], state: ShellState, place: Place) -> None:
        name = _program_name(words[0]) if words else ""
        is_exec = name in CONTAINER_PROGRAMS and "exec" in words[1:3]
        if name in (*SERVER_PROGRAMS, *CONTAINER_PROGRAMS) and not is_exec:
            if not any(map(_ONLY_PRINTS.fullmatch, words[1:2])):
                environment = {key: values[0] for key, values in state.variables.items() if values}
                self.commands.append(Command(tuple(words), place, state.folder, environment))
        elif is_exec or _WRAPPERS.fullmatch(name):
            start = next((index for index, word in enumerate(words) if index and _is_followed(word)), 1)
            pairs = filter(None, map(_ASSIGNMENT.fullmatch, words[1:start]))
            state = replace(state, variables=state.variables | {pair[1]: (pair[3],) for pair in pairs})
            # Singularity names its image here. In the image, this variable holds the release.
            if tag := re.search(rf"tritonserver[:_-]({RELEASE_NUMBER.pattern})", " ".join(words[1:start])):
                state.variables[RELEASE_VARIABLE] = (Word(tag[1], place),)
            self.nested(lambda: self.program(words[start:], state, place))
        elif name in _SHELLS:
            self.new_shell(words[1:], state.copy(), place)
        elif name:
            self.new_shell(words, state.copy(), place, is_program=True)

    def new_shell(self, words: list[str], state: ShellState, place: Place, is_program: bool = False) -> None:
        start = 0
        while not is_program and start < len(words) and re.match(r"[-+].", words[start]):
            start += 2 if re.fullmatch(r"[-+][a-z]*o", words[start]) else 1
        if start >= len(words):
            return
        with suppress(_Exit, _Return):
            if any(re.fullmatch(r"-[a-z]*c[a-z]*", option) for option in words[:start]):
                _set_arguments(state, words[start + 2 :])
                self.text(words[start], replace(state, place=place_of(words[start], place), counts_lines=False))
            else:
                _set_arguments(state, words[start + 1 :])
                state.variables["0"] = (words[start],)
                self.script(words[start], state, is_program)

    def text(self, text: str, state: ShellState) -> Status:
        root = tree_of(text)
        return self.nested(lambda: self.sequence(root.named_children, state))

    def script(self, path: str, state: ShellState, is_program: bool = False) -> None:
        source = next(filter(None, map(self.shell.files.script, self.places_of(path, state, is_program))), None)
        if isinstance(source, Word):
            self.text(source, replace(state, place=source.place, counts_lines=False))
        elif source and (root := self.parsed(source)):
            state.variables["BASH_SOURCE"] = (joined(state.folder, path),)
            inner = replace(state, place=Place(shown(source), 1), counts_lines=True)
            known, found = set(state.functions), len(self.commands)
            self.nested(lambda: self.sequence(root.named_children, inner))
            state.folder = inner.folder
            if self.depth == 0 and len(self.commands) == found:
                # A script that ends in "$@" lets its user name a function.
                for name in [name for name in state.functions if name not in known | self.called]:
                    with suppress(_Exit):
                        self.call(name, None, inner.copy())

    def places_of(self, path: str, state: ShellState, is_program: bool) -> Iterator[str]:
        if "/" in path or not is_program:
            yield joined(state.folder, path)
        elif isinstance(self.shell.files, ContainerFiles):
            yield from (f"{folder}/{path}" for folder in (*_SEARCH_PATH, state.folder.rstrip("/")))

    def parsed(self, path: Path) -> Node | None:
        if path not in self.shell.scripts:
            try:
                text = text_of(path)
            except InputError:
                return None
            if path.suffix == ".py" or "\0" in text or re.match(r"#!(?!.*sh\b)", text):
                return None
            self.shell.scripts[path] = tree_of(text)
        return self.shell.scripts[path]


def _set_arguments(state: ShellState, arguments: Sequence[str] | None) -> None:
    """None, or one unknown, stands for whatever the user types."""
    for name in ("@", "#", *"123456789"):
        state.variables.pop(name, None)
    if arguments is not None and list(arguments) != [unknown("@")]:
        state.variables["@"] = tuple(arguments[:1_000])
        state.variables |= {str(number): tuple(arguments[number - 1 : number]) for number in range(1, 10)}
