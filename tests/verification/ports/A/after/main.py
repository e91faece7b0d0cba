"""`python main.py` trains both stages; `python main.py fit --config stages/NAME.yaml` one."""

import sys

from lightning.pytorch.cli import LightningCLI
from src.data import Data
from src.module import Classifier

STAGES = ["stages/1_warmup.yaml", "stages/2_finetune.yaml"]

if __name__ == "__main__":
    for args in [None] if sys.argv[1:] else [["fit", "--config", stage] for stage in STAGES]:
        LightningCLI(Classifier, Data, args=args, auto_configure_optimizers=False)
