from pathlib import Path

import numpy as np
import probe

for folder in "from_best", "from_last":
    paths = sorted(Path(folder).glob("*.npy"))
    probe.record(folder, [path.name for path in paths])
    for path in paths:
        logits = np.load(path)
        probe.record(
            path.name,
            {
                "shape": logits.shape,
                "dtype": logits.dtype.name,
                "last_row": logits[-1],
                "mean": logits.mean(axis=0),
            },
        )

probe.record("checkpoints", probe.checkpoints("logs/checkpoints")["names"])
probe.record("tensorboard runs", list(probe.scalars("logs")))
