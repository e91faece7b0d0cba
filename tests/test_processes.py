"""A warm process must leave what a cold one leaves, or the tests that use it prove little."""

import subprocess
import sys

import pytest

SCRIPT = """
import subprocess, sys

sys.never_closed = open("left.txt", "w")
sys.never_closed.write("data")
child = subprocess.run([sys.executable, "-c", "print('low')"], capture_output=True, text=True)
print(child.stdout.upper(), end="")
sys.exit(3)
"""


@pytest.mark.parametrize("start", ["cold", "warm"])
def test_status_output_and_open_files_of_a_script(python, tmp_path, start):
    (tmp_path / "script.py").write_text(SCRIPT)
    argv = [sys.executable, "script.py"]
    if start == "warm":
        done = python.run(argv, tmp_path, warm_child=True)
    else:
        done = subprocess.run(argv, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout) == (3, "LOW\n")
    assert (tmp_path / "left.txt").read_text() == "data"
