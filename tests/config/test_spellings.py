"""However a config is saved, the run is that of the clean file."""

import json
from pathlib import Path

import pytest
import torch
import yaml
from bridge.compat.v20.utils import load_config

from bridge.config.config import Config
from bridge.errors import ConfigError
from tests.config.generations import PROJECTS, write

TEXT = "a:\n  rate: 1e-3\n  name: réglage\n"
DATA = {"a": {"rate": 0.001, "name": "réglage"}}


def read(content, name="c.yml"):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return Config([name])


@pytest.mark.parametrize("mark", ["", "\ufeff"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("name", ["c.yml", "c.YAML", "c.json"])
def test_unicode_with_or_without_a_mark(folder, mark, encoding, name):
    text = json.dumps(DATA, ensure_ascii=False) if "json" in name else f"# 学习率 🚀\n{TEXT}"
    assert read((mark + text.replace("\n", "\r\n")).encode(encoding), name).data == DATA


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf16_that_neither_a_mark_nor_its_first_letter_shows_is_named(folder, encoding):
    with pytest.raises(ConfigError, match=r"c\.yml:1: this text is not UTF-8"):
        read("学习率: 1\n".encode(encoding))


@pytest.mark.parametrize(
    ("comment", "encoding"),
    [
        ("скорость В… В” обучения", "cp1251"),  # noqa: RUF001  two pairs are valid UTF-8
        ("学習率を表示", "shift_jis"),
        ("学习率", "gbk"),
        ("“réglage” …", "cp1252"),
    ],
)
def test_a_comment_in_a_legacy_code_page(folder, comment, encoding):
    config = read(f"# {comment}\na: 1  # {comment}\nb: 2\n".encode(encoding))
    assert (config.data, config.locate(("b",))) == ({"a": 1, "b": 2}, "c.yml:3")


@pytest.mark.parametrize("start", ["", "---\n", "%YAML 1.1\n---\n", "---\n# header\n---\n"])
@pytest.mark.parametrize("end", ["...\n", "---\n", "...\n---\n# nothing\n...\n"])
def test_document_markers(folder, start, end):
    assert read(start + TEXT + end).data == DATA
    assert load_config("c.yml")["a"]["name"] == "réglage"


@pytest.mark.parametrize(
    ("name", "text", "lines", "pattern"),
    [
        ("c.yml", "", [1], "empty"),
        ("c.json", " \n", [1], "empty"),
        ("c.yml", "---\n# nothing\n", [1], "empty"),
        ("c.yml", "a: 1\n---\nb: 2\n", [3], "second YAML document"),
        ("c.yml", "a:\n\tb: 1\nc:\n\td: 1\n", [2, 4], "tab"),
        ("c.yml", "a: 1\rb:\r\tc: 1\r", [3], "tab"),
        ("c.yml", "a: {{ a }}\n# {{ note }}\nb: {{b}}\n", [1, 3], "template"),
        ("c.yml", "a: 1\n{% if b %}\nb: 1\n{% endif %}\n", [2, 4], "template"),
        ("c.yml", "a: {b: ${b}}\n", [1], "template"),
        ("c.json", '{\n"a": {{ a }}}', [2], "template"),
        ("c.yml", "a: !!python/name:os.getcwd\nb: !!python/object:x {}\n", [1, 2], "tag"),
        ("c.yml", "```yaml\na: 1\n```\n", [1], "Markdown"),
        ("c.json", '```json\n{"a": 1}\n```\n', [1], "Markdown"),
        ("c.yml", 'a: 1\nb: "C:\\data"\n', [2], "single quotes"),
        ("c.yml", 'a: "\\UFFFFFFFF"\n', [1], "single quotes"),
    ],
)
def test_each_faulty_line_is_told_with_a_fix(folder, name, text, lines, pattern):
    with pytest.raises(ConfigError, match=pattern) as caught:
        read(text, name)
    mistakes = getattr(caught.value, "mistakes", [caught.value])
    assert [it.where for it in mistakes] == [f"{name}:{line}" for line in lines]
    assert all(it.fix for it in mistakes)


def test_the_faults_of_all_files_are_told_together(folder):
    Path("a.yml").write_text("a:\n\tb: 1")
    Path("b.json").write_text('{"a": 1,\n"b"}')
    with pytest.raises(ConfigError, match=r"(?s)a\.yml:2: .*b\.json:2: .*c\.yml: cannot be read"):
        Config(["a.yml", "b.json", "c.yml"])


def test_a_repeated_key_in_json_keeps_the_last_value_with_a_warning(folder):
    with pytest.warns(UserWarning, match=r"c\.json:3: `a` is given twice"):
        config = read('{"a": {"x": 1},\n"b": [{"a": 2}],\n"\\u0061": {"y": 3}}', "c.json")
    assert list(config.data.items()) == [("a", {"y": 3}), ("b", [{"a": 2}])]
    assert config.locate(("a", "y")) == "c.json:3"


def weights_in(logs):
    files = [it for it in Path(logs).rglob("*.pth") if it.stem in ("last", "model.last")]
    assert files
    checkpoints = {str(it.relative_to(logs)): torch.load(it) for it in files}
    return {name: it.get("model_state_dict", it) for name, it in checkpoints.items()}


@pytest.mark.parametrize("release", PROJECTS)
def test_the_run_is_that_of_the_clean_file(command, release):
    write(release, ("lr: 0.001", "lr: 0.001\n      betas: [0.5, 0.9]"))
    clean = Path("c.yml").read_text()
    odd = clean.replace("0.001", "1e-3").replace("[0.5,", "!!python/tuple [0.5,")
    odd = odd.replace("logdir: logs", "logdir: journal d'été")
    Path("mes réglages").mkdir()
    text = f"---\n# настройки\n{odd}---\n".replace("\n", "\r\n")
    Path("mes réglages/c 1.yaml").write_bytes(text.encode("utf-16-le"))
    plain = yaml.safe_load(clean.replace("logdir: logs", "logdir: from json"))
    if release < "21":
        plain["args"]["expdir"] = Path("mes réglages/code é").as_posix()
        Path(plain["args"]["expdir"]).mkdir()
        Path("mes réglages/code é/__init__.py").write_text(Path("src/__init__.py").read_text())
    Path("c.json").write_text(json.dumps(plain, indent="\t"), encoding="utf-8-sig")

    for name in ("c.yml", "mes réglages/c 1.yaml", "c.json"):
        done = command("fit", name, "--catalyst", release)
        assert done.returncode == 0 and f"{name}:" not in done.stderr, done.stderr
    for logs in ("journal d'été", "from json"):
        torch.testing.assert_close(weights_in(logs), weights_in("logs"), rtol=0, atol=0)
