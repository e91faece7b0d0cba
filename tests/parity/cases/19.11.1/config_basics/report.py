import re
from pathlib import Path

import probe

probe.record("checkpoints", probe.checkpoints("logs/checkpoints"))
probe.record("tensorboard", probe.scalars("logs"))

log = Path("logs/log.txt").read_text()
probe.record("log lines", re.findall(r"\d+/\d+ \* Epoch \d+ \(\w+\)", log))
probe.record("log accuracy", [float(value) for value in re.findall(r"accuracy01=([\d.]+)", log)])
