"""The commands and the code of `migration_guide.md` run as they are written."""

import re
import shlex
import shutil
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_the_guide_runs_from_top_to_bottom(python, folder):
    shutil.copytree(ROOT / "configs", "configs")
    guide = (ROOT / "migration_guide.md").read_text(encoding="utf-8")
    commands = []
    for language, block in re.findall(r"```(\w*)\n(.*?)```", guide, re.S):
        if language == "python":
            Path("train.py").write_text(block)
        else:
            commands += map(shlex.split, re.split(r"\n|&&", block.replace("\\\n", "").strip()))

    output, place = "", folder
    for program, *words in commands:
        if program == "cd":
            place /= words[0]
            continue
        assert program == "python"
        done = python.run([sys.executable, *words], place)
        assert done.returncode == 0, f"{words}: {done.stdout}{done.stderr}"
        output += done.stdout

    assert output.count("free of bridge") == output.count("The two train the same") == 2
    for files in ("logs/script", "digits_lightning/logs", "script_lightning/logs"):
        assert any(it.suffix in (".pth", ".ckpt") for it in Path(files).rglob("*"))
    assert Path("digits_lightning/best_full.ckpt").exists()
