import ast
import gc

from stallproof.spec.python_source import parse_python


def test_no_collection_can_start_a_second_parse_inside_the_first():
    def parse_something_else(phase, info):
        ast.parse("1")

    thresholds = gc.get_threshold()
    gc.callbacks.append(parse_something_else)
    gc.set_threshold(10)
    try:
        assert len(parse_python("x = [f(1)]\n" * 200).body) == 200
    finally:
        gc.set_threshold(*thresholds)
        gc.callbacks.remove(parse_something_else)
    assert gc.isenabled()
