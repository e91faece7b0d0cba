import sys

import pytest


@pytest.mark.parametrize(
    ("release", "line", "status", "said"),
    [
        ("20.12", "catalyst-dl --version", 0, "catalyst-dl 20.12"),
        ("20.12", "catalyst-dl --help", 0, "quantize"),
        ("20.12", "catalyst-dl tune --help", 0, "--n-trials"),
        ("20.12", "catalyst-dl", 2, "COMMAND"),
        ("20.12", "catalyst-dl run", 2, "see `catalyst-dl run --help`"),
        ("20.12", "catalyst-dl rnu", 2, "did you mean `run`?"),
        ("20.12", "catalyst-dl walk", 2, "choose from quantize, run,"),
        ("20.12", "catalyst-dl run --help", 0, "--config CONFIG"),
        ("20.12", "catalyst-dl trace --help", 0, "--with-grad"),
        ("20.12", "catalyst-dl run --config=a.yml b.yml", 2, "`b.yml` belongs to no flag"),
        ("20.12", "catalyst-dl run -C a.yml --fold 3", 2, "`3` belongs to no flag"),
        ("20.12", "catalyst-dl init", 2, "example configs"),
        ("20.12", "catalyst-dl trace nowhere", 2, "no configs/_config.json"),
        ("20.12", "catalyst-dl tune -C a.yml", 2, "a.yml: cannot be read"),
        ("19.11", "catalyst-dl tune", 2, "from 20.9.1 to 21.12"),
        ("19.11", "catalyst-dl run --hydra", 2, "it came in 20.12"),
        ("19.11", "catalyst-contrib tag2label", 2, "run `catalyst-data tag2label`"),
        ("21.12", "catalyst-dl swa", 2, "from 20.10 to 21.10"),
        ("22.4", "catalyst-contrib collect-env", 2, "torch.utils.collect_env"),
    ],
)
def test_a_program_answers_for_its_release(program, release, line, status, said):
    ended, output = program(release, line)
    assert (ended, said in output) == (status, True), output


@pytest.mark.parametrize(
    ("library", "extra", "line"),
    [
        ("optuna", "optuna", "catalyst-dl tune -C a.yml"),
        ("hydra", "hydra", "catalyst-dl run --hydra"),
        ("pandas", "ml", "catalyst-contrib split-dataframe --in-csv a.csv --out-csv b -t 0"),
    ],
)
def test_a_missing_library_is_named(program, folder, monkeypatch, library, extra, line):
    (folder / "a.yml").write_text("stages: {}")
    (folder / "a.csv").write_text("a\n1\n")
    monkeypatch.setitem(sys.modules, library, None)
    status, output = program("20.12", line)
    assert status == 2
    assert f"pip install 'catalyst-lightning-bridge[{extra}]'" in output
