"""`--save`: each counterexample as a file that `simulate`, `replay` or promtool runs, and the proofs' formulas."""

import io
import json
from collections.abc import Callable
from pathlib import Path

from stallproof.reports.document.blocks import UniqueNames
from stallproof.reports.document.view import View
from stallproof.reports.files import write_atomically
from stallproof.reports.formats.json import dumps
from stallproof.spec.results.query_counterexample import QueryCounterexample
from stallproof.spec.results.run import Run


def save_counterexamples(view: View, folder: Path, is_taken: Callable[[Path], bool]) -> list[Path]:
    """The same report gives the same names, so a second run replaces the files of the first, and no others."""
    names = UniqueNames()
    saved = []
    for words, example in view.counterexamples():
        if isinstance(example, Run):
            suffix, text = ".json", dumps(example.scenario.to_json())
        else:
            suffix, text = ".yaml", _promtool_yaml(example)
        while is_taken(path := folder / f"{names.new(*words)}{suffix}"):
            pass
        write_atomically(path, text)
        saved.append(path)
    return saved


def save_obligations(view: View, folder: Path, is_taken: Callable[[Path], bool]) -> list[Path]:
    """In a folder of their own, since there are dozens."""
    names = UniqueNames()
    saved = []
    for words, smtlib in view.proof_obligations():
        while is_taken(path := folder / "obligations" / f"{names.new(*words)}.smt2"):
            pass
        write_atomically(path, smtlib)
        saved.append(path)
    return saved


def _promtool_yaml(example: QueryCounterexample) -> str:
    from ruamel.yaml import YAML

    yaml = YAML(typ="safe", pure=True)
    yaml.default_flow_style = False
    yaml.width = 2**30  # a folded query is hard to paste
    yaml.representer.sort_base_mapping_type_on_output = False
    stream = io.StringIO()
    yaml.dump(json.loads(json.dumps(example.promtool_test, default=dict)), stream)  # plain types, and no aliases
    return f"# Run with: promtool test rules FILE. It fails while the query misleads.\n{stream.getvalue()}"
