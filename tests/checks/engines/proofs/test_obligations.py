"""`--save` writes each obligation as SMT-LIB, and a second solver agrees with z3."""

import re

import cvc5
import pytest

from tests.support import cli


def cvc5_answer(file):
    solver = cvc5.Solver(cvc5.TermManager())
    for option, value in (("finite-model-find", "true"), ("rlimit-per", "50000000")):
        solver.setOption(option, value)
    parser = cvc5.InputParser(solver)
    # It must not be told what to find.
    parser.setStringInput(cvc5.InputLanguage.SMT_LIB_2_6, re.sub(r"\(set-info .*\)", "", file.read_text()), file.name)
    output = ""
    while not (command := parser.nextCommand()).isNull():
        output += command.invoke(solver, parser.getSymbolManager())
    return output.strip()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "refuted"),
    [((), 2), (("--patch=fair-allocation", "--property=resource-safety"), 0)],
    ids=["plain", "fair"],
)
def test_cvc5_agrees_on_every_obligation(tmp_path, flags, refuted):
    result = cli("verify", "--engine=z3", *flags, "--save", tmp_path)
    files = sorted((tmp_path / "obligations").glob("*.smt2"))
    assert f"Saved {len(files)} proof obligations" in result.stdout
    by_z3 = {file.name: re.search(r":status (\w+)", file.read_text())[1] for file in files}
    assert len(files) > 40
    assert list(by_z3.values()).count("sat") == refuted
    assert {file.name: cvc5_answer(file) for file in files} == by_z3
