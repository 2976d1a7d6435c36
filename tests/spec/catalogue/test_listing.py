import pytest

from stallproof.spec.catalogue.listing import defined_in


def package(tmp_path, monkeypatch, name, modules):
    (tmp_path / name).mkdir()
    for module, text in {"__init__": "", **modules}.items():
        (tmp_path / name / f"{module}.py").write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    return name


def test_each_file_gives_its_constant(tmp_path, monkeypatch):
    modules = {"second": "RULE = 2", "first": "RULE = 1", "_shared": ""}
    assert defined_in(package(tmp_path, monkeypatch, "whole_folder", modules), "RULE", int) == (1, 2)


def test_a_file_without_the_constant_is_an_error(tmp_path, monkeypatch):
    with pytest.raises(TypeError, match=r"slipped_folder\.slip must define RULE"):
        defined_in(package(tmp_path, monkeypatch, "slipped_folder", {"slip": "RULES = 1"}), "RULE", int)
