"""OptunaPruningCallback under a real study."""

import optuna
import pytest

from bridge import releases
from bridge.compat import v20, v21, v22
from bridge.errors import UsageError
from tests.parts import training, worsening_loaders

BY_LOSS = {"loader_key": "valid", "metric_key": "loss", "minimize": True}
GENERATIONS = pytest.mark.parametrize(
    ("compat", "settings"), [(v20, {}), (v21, BY_LOSS), (v22, BY_LOSS)], ids=["20", "21", "22"]
)


def train(compat, callbacks, **more):
    arguments = training(loaders=worsening_loaders())
    compat.dl.SupervisedRunner().train(**arguments, callbacks=callbacks, num_epochs=4, **more)


@GENERATIONS
@pytest.mark.parametrize(("warmup", "state", "epochs"), [(2, "PRUNED", 2), (9, "COMPLETE", 4)])
def test_a_study_hears_each_epoch_and_may_end_the_run(compat, settings, warmup, state, epochs):
    def objective(trial):
        train(compat, [compat.dl.OptunaPruningCallback(trial=trial, **settings)])
        return 0

    pruner = optuna.pruners.ThresholdPruner(upper=0.0, n_warmup_steps=warmup)
    study = optuna.create_study(pruner=pruner)
    study.optimize(objective, n_trials=1)

    (trial,) = study.trials
    assert trial.state.name == state
    assert list(trial.intermediate_values) == list(range(1, epochs + 1))


@pytest.mark.parametrize("compat", [v21, v22], ids=["21", "22"])
def test_the_trial_is_left_with_the_best_score(compat):
    study = optuna.create_study(pruner=optuna.pruners.NopPruner())
    trial = study.ask()
    train(compat, [compat.dl.OptunaPruningCallback(trial=trial, **BY_LOSS)])
    losses = list(study.trials[0].intermediate_values.values())
    assert trial.best_score == min(losses) < losses[-1]


def test_21_takes_the_trial_that_train_was_given():
    study = optuna.create_study(pruner=optuna.pruners.NopPruner())
    train(v21, [v21.dl.OptunaPruningCallback(**BY_LOSS)], trial=study.ask())
    assert len(study.trials[0].intermediate_values) == 4


@GENERATIONS
def test_without_a_trial_the_run_does_not_start(compat, settings):
    with pytest.raises(UsageError, match="no Optuna trial"):
        train(compat, [compat.dl.OptunaPruningCallback(trial=None, **settings)])


def test_20_09_calls_it_optuna_callback():
    from bridge.compat.v20.contrib.dl.callbacks.optuna_callback import OptunaCallback

    releases.select(releases.find("20.09"))
    study = optuna.create_study(pruner=optuna.pruners.NopPruner())
    train(v20, [OptunaCallback(study.ask())])
    assert list(study.trials[0].intermediate_values) == [1, 2, 3, 4]
