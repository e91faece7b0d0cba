import csv
import json
from pathlib import Path

import probe

tables = Path("logs/tables")
probe.record("tables", sorted(path.name for path in tables.iterdir()))
probe.record("hparams", json.loads((tables / "hparams.json").read_text()))
for path in sorted(tables.glob("*.csv")):
    header, *rows = csv.reader(path.read_text().splitlines())
    probe.record(path.name, [header, *([float(cell) for cell in row] for row in rows)])

scalars = probe.scalars("logs")
probe.record("tags", {run: sorted(tags) for run, tags in scalars.items()})
probe.record("tensorboard", scalars)
