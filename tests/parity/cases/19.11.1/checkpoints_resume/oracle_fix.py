"""The release prunes `train.1.pth` with the pattern `train.1*`, which also
deletes `train.10.pth`. Remove only the two files of the pruned epoch.
"""

import os

from catalyst.dl.callbacks import CheckpointCallback


def truncate_checkpoints(self, minimize_metric):
    ranking = self.top_best_metrics
    ranking.sort(key=lambda entry: entry[1], reverse=not minimize_metric)
    if len(ranking) > self.save_n_best:
        path = ranking.pop()[0]
        os.remove(path)
        os.remove(path[: -len(".pth")] + "_full.pth")


CheckpointCallback.truncate_checkpoints = truncate_checkpoints
