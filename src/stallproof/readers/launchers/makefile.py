"""Rewrites a Makefile as the shell script that its variables and recipes amount to, line for line."""

import re

_ASSIGNMENT = re.compile(r"(?:export\s+|override\s+)?(\w+)\s*(\?|\+|:{0,2})=\s*(.*)", re.DOTALL)
_LOGICAL_LINE = re.compile(r"(?:.*\\\n)*.*\n?")


def as_script(makefile: str) -> str:
    lines = []
    for line in _LOGICAL_LINE.findall(makefile):
        body, ending = line.rstrip("\n"), "\n" * line.endswith("\n")
        if line.startswith("\t"):
            recipe = _with_shell_variables(body.lstrip("\t @-+"))
            lines.append(f"( {recipe} ){ending}" if recipe and not recipe.startswith("#") else "\n" * line.count("\n"))
        elif assignment := _ASSIGNMENT.fullmatch(body):
            name, operator, value = assignment.groups()
            value = _with_shell_variables(re.sub(r"\s*#.*", "", value)).replace('"', "").rstrip()
            value = {"?": f"${{{name}:-{value}}}", "+": f"${{{name}:-}} {value}"}.get(operator, value)
            lines.append(f'{name}="{value}"{ending}')
        elif included := re.fullmatch(r"-?include\s+(\S+)", body):
            lines.append(f". ./{included[1]}{ending}")
        else:
            lines.append("\n" * line.count("\n"))
    return "".join(lines)


def _with_shell_variables(text: str) -> str:
    def rewritten(match: re.Match[str]) -> str:
        if name := match[1] or match[2]:
            return "${PWD}" if name == "CURDIR" else f"${{{name}}}"
        return {"$$": "$", "$(shell ": "$("}.get(match[0], "$(realpath ")

    return re.sub(r"\$\$|\$\((\w+)\)|\$\{(\w+)\}|\$\((?:shell|abspath) ", rewritten, text)
