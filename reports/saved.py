"""`--save`: each counterexample as a file that `simulate`, `replay` or promtool runs."""

import io
import json
from pathlib import Path

from stallproof.reports.document.blocks import UniqueNames
from stallproof.reports.document.view import View
from stallproof.reports.files import write_atomically
from stallproof.reports.formats.json import dumps
from stallproof.spec.results.query_counterexample import QueryCounterexample
from stallproof.spec.results.run import Run


def save_counterexamples(view: View, folder: Path) -> list[Path]:
    """The same report gives the same names, so a second run replaces the files of the first."""
    names = UniqueNames()
    saved = []
    for words, example in view.counterexamples():
        name = names.new(*words)
        if isinstance(example, Run):
            path, text = folder / f"{name}.json", dumps(example.scenario.to_json())
        else:
            path, text = folder / f"{name}.yaml", _promtool_yaml(example)
        write_atomically(path, text)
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
