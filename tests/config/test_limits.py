"""Past the limits a refusal is quick, and below them the work grows linearly."""

import json
import os
import resource
import subprocess
import sys
from pathlib import Path

import pytest

from bridge.config.config import Config
from tests.config.generations import write


def chain(first, link, length):
    links = (f"a{n}: &a{n} {link.replace('*', f'*a{n - 1}')}\n" for n in range(1, length))
    return f"a0: &a0 {first}\n" + "".join(links)


BOMBS = {
    "laughs.yml": (chain("[ha]", "[*, *, *, *, *, *, *, *, *]", 30), "200,000 values"),
    "merges.yml": (chain("{k: 1}", "{<<: [*, *]}", 60), "200,000 values"),
    "long text.yml": (chain("x" * 100_000, "[*, *, *, *]", 7), "10,000,000 characters"),
    "recursive.yml": ("a: &a [*a]", "its own anchor"),
    "recursive merge.yml": ("a: &a {<<: *a}", "its own anchor"),
    "deep.yml": ("a: " + "[" * 500_000, "100 levels"),
    "deep block.yml": ("- " * 500_000, "100 levels"),
    "deep by aliases.yml": (chain("[]", "[*]", 200), "100 levels"),
    "deep.json": ('{"a":' * 200_000, "100 levels"),
    "just too deep.json": ('{"a":' * 101 + "1" + "}" * 101, "100 levels"),
    "base 60.yml": ("a: 1" + ":1" * 100_000, "1000 digits"),
    "number.json": ('{"a": ' + "1" * 1_000_000 + "}", "1000 digits"),
    "large.yml": (None, "2,000,000 bytes"),
}


def cap():
    resource.setrlimit(resource.RLIMIT_AS, (500_000_000,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (10, 10))


@pytest.mark.parametrize("name", BOMBS)
def test_a_bomb_is_refused_under_a_cap_on_memory_and_time(folder, name):
    text, message = BOMBS[name]
    Path(name).write_text(text or "")
    if text is None:
        os.truncate(name, 2_000_000_000)
    argv = [sys.executable, "-m", "bridge", "fit", name]
    done = subprocess.run(argv, capture_output=True, text=True, preexec_fn=cap)
    assert done.returncode == 2, done.stderr
    assert done.stderr.startswith(f"bridge: error: {name}:") and message in done.stderr


def test_stages_may_not_multiply_what_they_share(command):
    stages = "".join(f"  stage{n}: {{}}\n" for n in range(500))
    write("19", ("num_workers: 0", f"shift: {[0] * 500}"), ("  second: {}\n", stages))
    done = command("fit", "c.yml", "--catalyst", "20.12")
    assert done.returncode == 2 and "c.yml:6: the stages repeat more than" in done.stderr


@pytest.mark.parametrize("name", ["c.yml", "c.json"])
def test_the_deepest_config_runs(command, name):
    nested = '{"a": ' * 99 + "1" + "}" * 99
    write("20")
    Path(f"deep {name}").write_text(f'{{"notes": {nested}}}')
    done = command("fit", "c.yml", f"deep {name}", f"deep {name}", "--catalyst", "20.12")
    assert done.returncode == 0, done.stderr


def wide(size):
    return {f"key{n}": {"rate": n, "sizes": [n, n]} for n in range(size)}


SHAPES = {
    "wide.yml": lambda size: json.dumps(wide(size), indent=1),
    "wide.json": lambda size: json.dumps(wide(size), indent=1),
    "aliases.yml": lambda size: (
        "base: &base {rate: 1}\n" + "".join(f"key{n}: {{<<: *base, n: 1}}\n" for n in range(size))
    ),
}


def lines_run(work):
    """Lines of Python: a measure of work that no other load on the machine changes."""
    count, earlier = 0, sys.gettrace()

    def trace(*_):
        nonlocal count
        count += 1
        return trace

    sys.settrace(trace)
    try:
        work()
    finally:
        sys.settrace(earlier)
    return count


@pytest.mark.parametrize("name", SHAPES)
def test_reading_merging_and_locating_grow_linearly(folder, name):
    def work(size):
        Path(name).write_text(SHAPES[name](size))
        configs = []
        reading = lines_run(lambda: configs.append(Config([name, name])))
        paths = [(f"key{n}", "rate") for n in range(size)]
        return reading, lines_run(lambda: list(map(configs[0].locate, paths)))

    for small, large in zip(work(40), work(320), strict=True):
        assert large < 8.4 * small
