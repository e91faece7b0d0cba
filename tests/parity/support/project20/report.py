import json
import re
from pathlib import Path

import probe

probe.record("checkpoints", probe.checkpoints("logs/checkpoints"))
probe.record("ranking", list(json.loads(Path("logs/checkpoints/_metrics.json").read_text())))
probe.record("tensorboard", probe.scalars("logs"))
probe.record("log", re.findall(r"^\d.*?\):", Path("logs/log.txt").read_text(), re.MULTILINE))
