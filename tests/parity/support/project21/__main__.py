"""Copies the config project to the working folder."""

import shutil
from pathlib import Path

shutil.copytree(Path(__file__).with_name("files"), ".", dirs_exist_ok=True)
