import copy
import json
import re
from pathlib import Path

import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from bridge.config.config import Config
from bridge.config.merging import merge_dicts
from bridge.config.overrides import parse_override, set_path
from bridge.errors import ConfigError

pytestmark = [pytest.mark.usefixtures("folder"), pytest.mark.filterwarnings("ignore")]
seeded = settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=120,
    suppress_health_check=list(HealthCheck),
)

keys = st.sampled_from("abc")
scalars = st.none() | st.booleans() | st.integers() | st.text('ab é:#"[\\\n', max_size=4)
values = st.recursive(
    scalars, lambda it: st.lists(it, max_size=2) | st.dictionaries(keys, it), max_leaves=6
)
mappings = st.dictionaries(keys, values, min_size=1)

PIECES = [
    *"a1:-[]{},&*!#'\"|>?%=\\\t\n\r\x00\x85é",
    *(": ", "\n  ", "- ", "<<: ", "&a ", "*a ", "---\n", "...\n", "{{", "}}", "${", '"a":'),
    *("!!int ", "!!set ", "!!omap ", "!!binary ", "!!python/tuple ", "!!map ", "!!float "),
    *("!!timestamp ", "!!bool ", "2020-13-45", "0x", "1e9999", "\\U99999999", "\\ud800", "%YAML "),
]
texts = st.lists(st.sampled_from(PIECES), max_size=12).map("".join)
contents = st.binary(max_size=24) | st.builds(
    lambda start, text, encoding: (start + text).encode(encoding),
    st.sampled_from(["", "a: ", '{"a": ']),
    texts,
    st.sampled_from(["utf-8", "utf-16", "utf-16-be", "latin-1"]),
)


def leaves(value, path=()):
    if not (isinstance(value, dict) and value):
        return {path: value}
    return {k: v for key, item in value.items() for k, v in leaves(item, (*path, key)).items()}


@settings(seeded, max_examples=500)
@given(contents, st.sampled_from(["c.yml", "c.json"]))
def test_any_file_gives_a_config_or_a_diagnostic(content, name):
    Path(name).write_bytes(content)
    try:
        config = Config([name])
    except ConfigError as error:
        assert re.fullmatch(rf"{name}:\d+", error.where) and error.fix
    else:
        assert all(config.locate(path).startswith(f"{name}:") for path, _ in config.mappings())


@seeded
@given(mappings, st.sampled_from(["c.yml", "c.json"]))
def test_what_is_written_is_read_back_with_each_key_on_its_line(data, name):
    text = json.dumps(data, indent=1) if "json" in name else yaml.safe_dump(data)
    Path(name).write_text(text)
    config = Config([name])
    assert config.data == data
    for path in leaves(data):
        line = text.split("\n")[int(config.locate(path).rpartition(":")[2]) - 1]
        assert line.strip().replace('"', "").startswith(f"{path[-1]}:")


@seeded
@given(mappings, mappings)
def test_a_merge_has_all_of_the_later_and_what_that_leaves_of_the_earlier(first, second):
    inputs = copy.deepcopy([first, second])
    merged, later = leaves(merge_dicts(first, second)), leaves(second)
    assert [first, second] == inputs
    assert all(merged[path] == value for path, value in later.items() if value != {})
    for path, value in leaves(first).items():
        if not any(it[: len(path)] == path[: len(it)] for it in later):
            assert merged[path] == value
    assert merged.keys() <= later.keys() | leaves(first).keys()


@seeded
@given(mappings, mappings, mappings)
def test_merging_goes_left_to_right_and_repeats_change_nothing(first, second, third):
    merged = merge_dicts(first, second, third)
    assert merged == merge_dicts(merge_dicts(first, second), third) == merge_dicts(merged, third)


@seeded
@given(mappings, st.lists(keys, min_size=2, max_size=4), st.integers() | st.lists(scalars))
def test_an_override_is_the_merge_of_its_path_or_is_refused(data, path, value):
    override = parse_override(f"--{'/'.join(path)}={value!r}:{type(value).__name__}")
    nested = value
    for key in reversed(path):
        nested = {key: nested}
    expected = merge_dicts(data, nested)
    is_blocked = any(
        len(at) < len(path) and list(at) == path[: len(at)] and it not in (None, {})
        for at, it in leaves(data).items()
    )
    if is_blocked:
        with pytest.raises(ConfigError, match="is not a mapping"):
            set_path(data, override)
    else:
        set_path(data, override)
        assert data == expected


@seeded
@given(texts, st.sampled_from(["int", "float", "list", "dict", "set", "complex", "str", "x", ""]))
def test_any_override_gives_a_value_or_a_diagnostic(text, kind):
    word = f"--a/b={text}:{kind}"
    try:
        assert type(parse_override(word).value).__name__ == kind
    except ConfigError as error:
        assert error.where == word and error.fix
