"""Just enough of the C preprocessor to let the parser through. Every line keeps its number."""

import re
from dataclasses import dataclass, field

_DIRECTIVE = re.compile(r"\s*#\s*(\w+)\s*(.*)", re.DOTALL)
_COMMENT_OR_LITERAL = re.compile(
    r"""//[^\n]*|/\*.*?\*/|R"(\w*)\(.*?\)\1"|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])'""", re.DOTALL
)
# Export and thread-safety annotations: the cause of most parse errors in Triton, and of no effect on locking.
_ANNOTATION = re.compile(r"\b(?:\w+_DECLSPEC|CUDART_CB)\b|\b\w*GUARDED_BY\([^()\n]*\)")
_NEVER_TRUE = re.compile(r"0|false|(?:defined)?[ (]*(?:_WIN32|_WIN64|_MSC_VER)[ )]*")
_ALWAYS_TRUE = re.compile(r"1|true")


@dataclass
class Preprocessed:
    text: str = ""
    macros: dict[str, str] = field(default_factory=dict)  # name → definition
    skipped: dict[int, str] = field(default_factory=dict)  # line → code that another build would compile


@dataclass
class _Conditional:
    live: bool = False
    taken: bool = False
    settled: bool = False  # a branch that every build takes has been seen
    possible: bool = False  # some build on Linux compiles the present branch

    def enter(self, directive: str, condition: str) -> None:
        negated = directive.endswith("ndef") or condition.startswith("!")
        subject = condition.lstrip("! ")
        never, always = bool(_NEVER_TRUE.fullmatch(subject)), bool(_ALWAYS_TRUE.fullmatch(subject))
        if negated:
            never, always = always, never
        self.possible = not (never or self.settled)
        self.live = self.possible and not self.taken and not (negated and "TRITON_ENABLE_" in subject)
        self.taken |= self.live
        self.settled |= always


def preprocess(source: str) -> Preprocessed:
    """Keeps one branch of each conditional: the first that a Linux build with every feature could compile."""
    result = Preprocessed()
    kept: list[str] = []
    conditionals: list[_Conditional] = []
    code = _COMMENT_OR_LITERAL.sub(_emptied, source.removeprefix("\ufeff").replace("\r\n", "\n"))
    lines = iter(_ANNOTATION.sub("", code).split("\n"))
    for line in lines:
        live = all(conditional.live for conditional in conditionals)
        if not (match := _DIRECTIVE.match(line)):
            kept.append(line if live else "")
            if not live and line.strip() and all(conditional.possible for conditional in conditionals):
                result.skipped[len(kept)] = line
            continue
        directive, rest = match.groups()
        kept.append("")
        while rest.rstrip().endswith("\\"):
            rest = f"{rest.rstrip()[:-1]} {next(lines, '')}"
            kept.append("")
        if directive in ("if", "ifdef", "ifndef"):
            conditionals.append(_Conditional())
        if conditionals and directive.startswith(("if", "elif")):
            conditionals[-1].enter(directive, rest.strip())
        elif conditionals and directive == "else":
            conditionals[-1].enter(directive, "1")
        elif conditionals and directive == "endif":
            conditionals.pop()
        elif directive == "define" and live and (name := re.match(r"\w+", rest)):
            result.macros[name[0]] = rest[name.end() :]
    result.text = "\n".join(kept)
    return result


def _emptied(match: re.Match[str]) -> str:
    token = match[0]
    if token.startswith("'") or token == '"C"':
        return token
    return (" " if token.startswith("/") else '""') + "\n" * token.count("\n")
