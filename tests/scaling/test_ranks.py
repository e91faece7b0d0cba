"""Real processes on the CPU, with gloo on loopback."""

import socket
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest
import torch
from torch.nn.utils import clip_grad_norm_
from torch.utils.data import DataLoader

from tests.parts import assert_same, make_model, plain_loop, rows, training
from tests.projects import write_project
from tests.runtime.wrapping import plain_loss, plain_training
from tests.scenarios import ENVIRONMENT, TWO

HERE = Path(__file__).parent
LIKE_ONE_PROCESS = """
    metrics_and_files accumulation_and_clipping odd_remainder remainder_of_one drop_last
    a_rank_without_validation validation_first_and_lists data_parallel
    bare_gan_with_unused_parameters gathering_in_every_batch shared_out_by_its_own_code
    decisions_on_the_pooled_metric
"""


def run(python, folder, *words, warm_child=True):
    return python.run([sys.executable, *words], folder, ENVIRONMENT, warm_child)


def test_two_ranks_train_as_one_process_with_twice_the_batch(python, folder):
    bridge = ["-m", "bridge", "run", "--catalyst", "22.04"]
    for options, size in (([], "32"), (TWO, "16")):
        done = run(python, folder, *bridge, *options, HERE / "scenarios.py", size, warm_child=False)
        assert done.returncode == 0, done.stderr
    alone, first, second = (torch.load(f"rank_{it}.pt") for it in ("alone", 0, 1))

    for name in first:
        assert_same(first[name]["weights"], second[name]["weights"])
        assert first[name].get("valid") == second[name].get("valid"), name
    for name in LIKE_ONE_PROCESS.split():
        torch.testing.assert_close(
            first[name],
            alone[name],
            rtol=1e-5,
            atol=1e-6,
            msg=lambda text, name=name: f"{name}: {text}",
        )

    for rank in (first, second):
        assert rank["decisions_on_the_pooled_metric"]["ended"] == {"epochs": 3, "lr": 0.05}

    seen = [it["own_seeds_sampler_and_batchnorm"]["seen"] for it in (first, second)]
    assert seen[0]["valid"] == seen[1]["valid"] == rows(37, seed=1).tensors[0][:, 0].tolist()
    assert {*seen[0]["train"], *seen[1]["train"]} == set(rows(66).tensors[0][:, 0].tolist())
    assert len(seen[0]["train"]) == len(seen[1]["train"]) == 34

    assert not [path for path in Path("logs_1").rglob("*") if path.is_file()]
    saved = torch.load("logs_0/checkpoints/model.last.pth")
    assert_same(saved, first["metrics_and_files"]["weights"])
    opening = "Training on 2 cpu devices, precision 32-true"
    assert done.stdout.count(opening) == len(first)
    assert (
        done.stdout.count(f"{opening}, effective batch size 32") == len(first) - 1
    )  # one has lists


def test_the_earlier_generations_do_too_and_pool_their_metrics(python, folder):
    bridge = ["-m", "bridge", "run", "--catalyst", "20.12"]
    for options, size in (([], "32"), ([*TWO, "--trainer.val_check_interval", "2"], "16")):
        done = run(
            python, folder, *bridge, *options, HERE / "generations.py", size, warm_child=False
        )
        assert done.returncode == 0, done.stderr
    alone, first, second = (torch.load(f"rank_{it}.pt") for it in ("alone", 0, 1))
    torch.testing.assert_close(first, second, rtol=0, atol=0, equal_nan=True)
    torch.testing.assert_close(first, alone, rtol=1e-5, atol=1e-6, equal_nan=True)
    assert not [path for path in Path("logs_1").rglob("*") if path.is_file()]


SLOW_DISK = """
import time, torch
from catalyst import dl
from tests.parts import training

save = torch.save
torch.save = lambda *args, **more: time.sleep(0.5) or save(*args, **more)
ranking = {"valid_loader": "valid", "valid_metric": "loss", "minimize_valid_metric": True}
dl.SupervisedRunner().train(**training(), **ranking, logdir="logs", load_best_on_end=True)
"""


def test_no_rank_loads_the_best_checkpoint_before_it_is_written(python, folder):
    Path("slow.py").write_text(SLOW_DISK)
    flags = [*TWO, "--trainer.max_steps", "2"]  # which ends an epoch without a last exchange
    done = run(python, folder, "-m", "bridge", "run", "--catalyst", "22", *flags, "slow.py")
    assert done.returncode == 0, done.stderr


WRAPPED = """
import sys, lightning, torch, bridge
bridge.install("22.04")
from catalyst import dl
from torch.utils.data import DataLoader
from tests.parts import make_model, rows, training

class Bare(dl.Runner):
    def handle_batch(self, batch):
        loss = self.criterion(self.model(batch[0]), batch[1])
        loss.backward() if self.batch_step % 4 else self.engine.backward(loss)
        self.optimizer.step()
        self.optimizer.zero_grad()

if __name__ == "__main__":
    given = training(model=make_model(dropout=0), loaders={"train": DataLoader(rows(64), 8)})
    trainer = lightning.Trainer(max_epochs=2, accelerator="cpu", devices=2, strategy=sys.argv[1])
    trainer.fit(bridge.wrap(Bare(), **given))
    torch.save(given["model"].state_dict(), f"rank_{trainer.global_rank}.pt")
"""


@pytest.mark.parametrize(("strategy", "ranks"), [("ddp", [0, 1]), ("ddp_spawn", [0])])
def test_a_wrapped_runner_is_right_under_the_stock_strategies(python, folder, strategy, ranks):
    Path("wrapped.py").write_text(WRAPPED)
    done = run(python, folder, "wrapped.py", strategy)
    assert done.returncode == 0, done.stderr
    loader = torch.utils.data.DataLoader(rows(64), 16)
    expected = plain_loop(training(model=make_model(dropout=0), loaders={"train": loader}), 2)[-1]
    for rank in ranks:
        torch.testing.assert_close(torch.load(f"rank_{rank}.pt"), expected)


WITH_TRAINER_OPTIONS = """
import lightning, torch, bridge
from bridge.compat.v22 import dl
from torch.utils.data import DataLoader
from tests.parts import make_model, rows, training

path = None
for epochs in (1, 3):
    given = training(model=make_model(dropout=0))
    del given["loaders"]
    module = bridge.wrap(dl.SupervisedRunner(), **given)
    options = dict(accumulate_grad_batches=3, gradient_clip_val=0.1, check_val_every_n_epoch=2)
    trainer = lightning.Trainer(max_epochs=epochs, accelerator="cpu", devices=2, **options)
    trainer.fit(module, DataLoader(rows(64), 8), DataLoader(rows(9), 4), ckpt_path=path)
    trainer.save_checkpoint(path := "last.ckpt")
(metrics,) = trainer.test(module, DataLoader(rows(13, seed=2), 4))
torch.save((given["model"].state_dict(), metrics), f"rank_{trainer.global_rank}.pt")
"""


def test_a_wrapped_runner_clips_accumulates_resumes_and_tests_on_two_ranks(python, folder):
    Path("wrapped.py").write_text(WITH_TRAINER_OPTIONS)
    done = run(python, folder, "wrapped.py")
    assert done.returncode == 0, done.stderr
    plain = training(model=make_model(dropout=0), loaders={"train": DataLoader(rows(64), 16)})
    expected = plain_training(22, plain, 3, 3, partial(clip_grad_norm_, max_norm=0.1))[-1]
    loss = plain_loss(plain["model"], DataLoader(rows(13, seed=2)))
    for rank in (0, 1):
        weights, metrics = torch.load(f"rank_{rank}.pt")
        torch.testing.assert_close(weights, expected)
        assert metrics["test/loss"] == pytest.approx(loss)


REPORTING = """
import os
from catalyst.dl import Callback

@registry.Callback
class Report(Callback):
    def on_stage_end(self, state):
        end = {"weights": state.model.state_dict(), "loss": state.metrics.valid_values["loss"]}
        torch.save(end, f"{state.stage}_{os.environ['RANK']}.pt")
"""
STAGES = {
    "stages": {"callbacks_params": {"report": {"callback": "Report", "order": 0}}, "second": {}}
}


def assert_ranks_agree():
    first, second = (torch.load(f"second_{rank}.pt") for rank in (0, 1))
    torch.testing.assert_close(first, second, rtol=0, atol=0)
    (best,) = Path().glob("logs/**/checkpoints/best.pth")
    assert_same(torch.load(best)["model_state_dict"], first["weights"])


def test_a_config_of_two_stages_fits_on_two_ranks_in_one_dated_folder(python, folder):
    overlay = STAGES | {"trainer": {"accelerator": "cpu", "devices": 2}}
    flags = ["--logdir", "none", "--baselogdir", "logs"]
    done = run(python, folder, "-m", "bridge", "fit", *write_project(REPORTING, overlay), *flags)
    assert done.returncode == 0, done.stderr
    assert_ranks_agree()
    assert done.stdout.count("Best checkpoint") == 2


@pytest.mark.parametrize(("example", "stages"), [("digits_20", 1), ("stages", 2)])
def test_the_configs_of_20_and_21_fit_on_two_ranks(python, folder, example, stages):
    fit = ["-m", "bridge", "fit", f"configs/{example}/config.yml", "--logdir", folder / "logs"]
    done = run(python, HERE.parents[1], *fit, *TWO, "--trainer.max_steps", "3")
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("Training on 2 cpu devices") == stages
    assert list(folder.rglob("best.pth"))


def test_two_nodes_started_by_torchrun(folder):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nnodes=2", "--nproc-per-node=1"]
    torchrun += ["--master-addr=127.0.0.1", f"--master-port={port}"]
    fit = ["-m", "bridge", "fit", *write_project(REPORTING, STAGES), "--trainer.num_nodes", "2"]
    nodes = [
        subprocess.Popen([*torchrun, f"--node-rank={it}", *fit], env=ENVIRONMENT) for it in (0, 1)
    ]
    try:
        assert [node.wait(200) for node in nodes] == [0, 0]
    finally:
        for node in nodes:
            node.terminate()
    assert_ranks_agree()


def test_catalyst_imports_in_a_spawned_worker(python, folder):
    Path("spawning.py").write_text("""
import catalyst, torch

class Versions(torch.utils.data.Dataset):
    def __len__(self):
        return 1

    def __getitem__(self, index):
        return catalyst.__version__

if __name__ == "__main__":
    print(*torch.utils.data.DataLoader(Versions(), num_workers=1, multiprocessing_context="spawn"))
""")
    done = run(python, folder, "-m", "bridge", "run", "--catalyst", "20.6", "spawning.py")
    assert done.stdout == "['20.06']\n", done.stderr
