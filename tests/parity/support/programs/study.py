"""`-m programs.study LINE`: runs a search, and records its trials and the logs of each."""

import sys
from pathlib import Path

import optuna
import probe

from programs import call

studies, optimize = [], optuna.Study.optimize


def watched(study, *args, **kwargs):
    studies.append(study)
    optimize(study, *args, **kwargs)


optuna.Study.optimize = watched
call(sys.argv[1])
(study,) = studies
probe.record("study", [study.direction.name, type(study.sampler).__name__])
for trial in study.trials:
    steps = sorted(trial.intermediate_values.items())
    probe.record("trial", [trial.state.name, list(trial.params.items()), trial.value, steps])
probe.record("folders", len(list(Path("logs").glob("*/configs/_config.json"))))
