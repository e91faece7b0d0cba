from pathlib import Path

import pytest
from bridge.compat.v19.utils import load_ordered_yaml, merge_dicts

from bridge.config.config import Config
from bridge.config.overrides import parse_override
from bridge.config.reading import parse_yaml
from bridge.errors import ConfigError

TEXT = """\
# réglage
a: &shared
  lr: 1e-3
  betas: !!python/tuple [0.5, 1.0e1]
b: {<<: *shared, lr: 2}
"""
DATA = {"a": {"lr": 0.001, "betas": (0.5, 10.0)}, "b": {"lr": 2, "betas": (0.5, 10.0)}}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "latin-1"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_encodings_and_line_ends_give_the_same_config(folder, encoding, newline):
    Path("c.yml").write_bytes(TEXT.replace("\n", newline).encode(encoding))
    config = Config(["c.yml"])
    assert config.data == DATA
    assert config.locate(("a", "betas")) == "c.yml:4"


def test_a_value_that_is_not_utf8_is_refused(folder):
    Path("c.yml").write_bytes("a: 1\nlogdir: réglage\n".encode("latin-1"))
    with pytest.raises(ConfigError, match=r"c\.yml:2: this text is not UTF-8"):
        Config(["c.yml"])


def test_a_value_is_located_in_the_last_file_that_set_it(folder):
    Path("a.yml").write_text("x:\n  p: 1\n  q: 2\n")
    Path("b.json").write_text('{\n\t"x": {\n\n\t\t"q": 3}}')
    config = Config(["a.yml", "b.json"])
    assert config.data == {"x": {"p": 1, "q": 3}}
    assert [config.locate(("x", key)) for key in "pq"] == ["a.yml:2", "b.json:4"]


def test_a_repeated_key_keeps_the_last_value_with_a_warning():
    with pytest.warns(UserWarning, match=":3: `a` is given twice"):
        assert list(load_ordered_yaml("a: 1\nb: 2\na: 3").items()) == [("a", 3), ("b", 2)]


def test_merging_replaces_lists_and_nulls_and_changes_no_input():
    first, second = {"a": {"b": [1], "c": 1}, "d": {"e": 1}}, {"a": {"b": [2]}, "d": None}
    assert merge_dicts(first, second) == {"a": {"b": [2], "c": 1}, "d": None}
    assert first == {"a": {"b": [1], "c": 1}, "d": {"e": 1}}


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("--a/b=1e3:int", 1000),
        ("--a/b=-2:float", -2.0),
        ("--a/b=0:bool", False),
        ("--a/b=[1, (2, 'x')]:list", [1, (2, "x")]),
        ("--a/b=x=1:dict", {"x": 1}),
        ("--a/b=s3://x=y:str", "s3://x=y"),
        ("--a/b=None:str", None),
        ("--a=None:str", "None"),
    ],
)
def test_an_override_gives_what_its_type_makes_of_the_literal(text, value):
    parsed = parse_override(text).value
    assert (parsed, type(parsed)) == (value, type(value))


@pytest.mark.parametrize(
    "text",
    ["--a=1", "--a=false:bool", "--a=1)(2:int", "--a=1)+int(2:int", "--a='1':eval", "--=1:int"],
)
def test_an_override_that_is_no_literal_is_refused(text):
    with pytest.raises(ConfigError):
        parse_override(text)


@pytest.mark.parametrize("line", ["lr:\xa00.1", "-\xa0first"])
def test_a_no_break_space_that_would_turn_a_section_into_text_is_named(line):
    with pytest.raises(ConfigError, match=r"config.yml:2.*no-break space"):
        parse_yaml(f"section:\n  {line}\n", "config.yml")
    assert parse_yaml(f"section:\n  '{line}'\n", "config.yml")[0] == {"section": line}
