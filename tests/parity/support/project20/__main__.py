"""One project for every 20.x release. Running this package copies it to the working folder."""

import shutil
from pathlib import Path

hidden = shutil.ignore_patterns("__main__.py", "__pycache__")
shutil.copytree(Path(__file__).parent, Path.cwd(), ignore=hidden, dirs_exist_ok=True)
