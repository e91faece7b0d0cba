"""What `migrate` refuses, what it leaves alone, and the checkpoints that it converts."""

import shutil
import sys
from pathlib import Path

import pytest
import torch
import yaml

from tests.migration import projects


def files_in(folder):
    return {it: it.read_bytes() for it in Path(folder).rglob("*") if it.is_file()}


def test_the_old_project_is_left_as_it_was(command, tmp_path_factory):
    words = projects.write("20.12")
    source = Path("src/__init__.py")
    caching = '        open("cache.txt", "w").close()\n        return {'
    source.write_text(source.read_text().replace("        return {", caching))
    before = files_in(".")
    assert command("migrate", *words, "--out", str(tmp_path_factory.mktemp("new"))).returncode == 0
    assert files_in(".") == before


def test_a_folder_that_is_not_empty_is_refused(command):
    Path("new").mkdir()
    Path("new/mine.txt").write_text("keep")
    done = command("migrate", *projects.write("22.04"), "--out", "new")
    assert (done.returncode, files_in("new")) == (2, {Path("new/mine.txt"): b"keep"})
    assert "not an empty folder" in done.stderr


def test_a_mistake_in_the_config_names_its_line_and_writes_nothing(command):
    words = projects.write("20.12", lambda it: it["stages"]["optimizer_params"].update(momentun=1))
    done = command("migrate", *words, "--out", "new")
    assert done.returncode == 2
    assert "config.yml:" in done.stderr and "`momentum`" in done.stderr
    assert not Path("new").exists()


def test_the_new_project_does_not_log_into_the_old_ones_folder(command, main, folder):
    old = folder / "old logs"
    words = [*projects.write("19.11.1"), "--logdir", str(old)]
    assert command("migrate", *words, "--out", "new").returncode == 0
    assert main().returncode == 0
    assert not old.exists() and list(Path("new/logs").rglob("best.ckpt"))


def one_stage(epochs):
    def change(config):
        if "run" in config:
            own = config["run"][0]
            saver = {
                "_target_": "catalyst.dl.CheckpointCallback",
                "logdir": "logs",
                "mode": "runner",
            }
            own["callbacks"] |= {"saver": saver}
            own["num_epochs"] = epochs
            del own["callbacks"]["stop"]
            return
        stages = config["stages"]
        for name in ("second", "third"):
            stages.pop(name, None)
        first = stages["first"]
        first.get("state_params", first)["num_epochs"] = epochs
        del (first.get("callbacks") or first["callbacks_params"])["stop"]

    return change


@pytest.mark.parametrize(
    ("release", "last"),
    [
        ("19.11.1", "logs/checkpoints/last_full.pth"),
        ("20.12", "logs/checkpoints/last_full.pth"),
        ("21.12", "logs/checkpoints/last_full.pth"),
        ("22.04", "logs/runner.last.pth"),
    ],
)
def test_a_converted_checkpoint_resumes_to_the_old_runs_weights(release, last, command, main):
    assert command("fit", *projects.write(release, one_stage(2))).returncode == 0
    Path(last).rename("two.pth")
    words = projects.write(release, one_stage(4))
    assert command("fit", *words).returncode == 0
    done = command("migrate", *words, "--out", "new", "--checkpoint", "two.pth")
    assert done.returncode == 0, done.stderr

    done = main("fit", "--config", "config.yaml", "--ckpt_path", "two.ckpt")

    assert done.returncode == 0, done.stderr
    resumed = torch.load(next(Path("new/logs").rglob("last.ckpt")))["state_dict"]
    expected = {f"model.{key}": it for key, it in torch.load(last)["model_state_dict"].items()}
    torch.testing.assert_close(resumed, expected)


def test_converted_weights_load_into_the_new_module(command, python, folder):
    words = projects.write("21.12", one_stage(1))
    assert command("fit", *words).returncode == 0
    old = "logs/checkpoints/best.pth"
    assert command("migrate", *words, "--out", "new", "--checkpoint", old).returncode == 0
    Path("new/load.py").write_text(
        "import torch\nfrom lit.module import Model\n"
        "torch.save(Model.load_from_checkpoint('best.ckpt').model.state_dict(), 'loaded.pth')"
    )
    done = python.run([sys.executable, "load.py"], folder / "new")
    assert done.returncode == 0, done.stderr
    torch.testing.assert_close(torch.load("new/loaded.pth"), torch.load(old)["model_state_dict"])


@pytest.mark.parametrize("release", ["20.12", "21.12"])
def test_a_checkpoint_of_a_later_stage_resumes_without_the_stage_before(release, command, main):
    def second_lasts(epochs):
        def change(config):
            config["stages"].pop("third", None)
            second = config["stages"]["second"]
            (second.get("callbacks") or second["callbacks_params"])["optimizer"].pop(
                "accumulation_steps"
            )
            second.get("callbacks", {}).pop("stop", None)
            second |= (
                {"state_params": {"num_epochs": epochs}}
                if release < "21"
                else {"num_epochs": epochs}
            )

        return change

    last = "logs/checkpoints/last_full.pth"
    assert command("fit", *projects.write(release, second_lasts(1))).returncode == 0
    Path(last).rename("one.pth")
    shutil.rmtree("logs")
    words = projects.write(release, second_lasts(3))
    assert command("fit", *words).returncode == 0
    assert command("migrate", *words, "--out", "new", "--checkpoint", "one.pth").returncode == 0
    second = ["fit", "--config", "stages/2_second.yaml"]
    assert "run the stage before" in main(*second).stderr

    done = main(*second, "--ckpt_path", "one.ckpt")

    assert done.returncode == 0, done.stderr
    resumed = torch.load("new/logs/second/checkpoints/last.ckpt")["state_dict"]
    expected = {f"model.{key}": it for key, it in torch.load(last)["model_state_dict"].items()}
    torch.testing.assert_close(resumed, expected)


def test_the_yaml_sets_the_rate_of_a_fit_from_converted_weights(command, main):
    words = projects.write("21.12", one_stage(1))
    assert command("fit", *words).returncode == 0
    old = "logs/checkpoints/best.pth"
    assert command("migrate", *words, "--out", "new", "--checkpoint", old).returncode == 0
    config = Path("new/config.yaml")
    config.write_text(config.read_text().replace("lr: 0.2", "lr: 0.125"))
    done = main("fit", "--config", "config.yaml", "--ckpt_path", "best.ckpt")
    assert done.returncode == 0, done.stderr
    (optimizer,) = torch.load(next(Path("new/logs").rglob("last.ckpt")))["optimizer_states"]
    assert optimizer["param_groups"][0]["lr"] == 0.125


def hosted(config):
    config["stages"]["callbacks_params"]["check"] = {"callback": "CheckRunCallback"}


def test_a_hosted_project_starts_from_converted_weights(command, main):
    def frozen(config):
        one_stage(1)(config)
        hosted(config)
        config["stages"]["optimizer_params"]["lr"] = 0.0

    words = projects.write("20.12", frozen)
    assert command("fit", *words, "--seed", "1").returncode == 0
    old = "logs/checkpoints/last.pth"
    assert command("migrate", *words, "--out", "new", "--checkpoint", old).returncode == 0
    done = main("fit", "--config", "config.yaml", "--ckpt_path", "last.ckpt")
    assert done.returncode == 0, done.stderr
    before, after = (torch.load(it)["model_state_dict"] for it in (old, f"new/{old}"))
    assert torch.equal(before["head.weight"], after["head.weight"])


def test_a_checkpoint_of_another_model_is_refused(command):
    torch.save({"model_state_dict": torch.nn.Linear(1, 1).state_dict()}, "other.pth")
    done = command("migrate", *projects.write("20.12"), "--out", "new", "--checkpoint", "other.pth")
    assert done.returncode != 0 and "other.pth" in done.stderr and "Traceback" not in done.stderr
    assert not Path("new").exists()


def test_a_later_hosted_stage_reads_no_setting_of_the_whole_run(command, main):
    assert command("migrate", *projects.write("20.12", hosted), "--out", "new").returncode == 0
    assert "goes on from the runner" in main("fit", "--config", "stages/2_second.yaml").stderr
    second = Path("new/stages/2_second.yaml")
    second.write_text(yaml.safe_dump({"seed_everything": 7, **yaml.safe_load(second.read_text())}))
    assert "`seed_everything` of the stage `second` is not read" in main().stderr


def test_a_flag_that_would_reach_a_hosted_section_as_text_is_refused(command, main):
    assert command("migrate", *projects.write("20.12", hosted), "--out", "new").returncode == 0
    first = ["fit", "--config", "stages/1_first.yaml"]
    for flag in ("--model.loaders.rows", "--model.init_args.loaders.rows"):
        done = main(*first, f"{flag}=16")
        assert done.returncode != 0 and f"`{flag}` as text" in done.stderr
    assert main(*first, "--model.init_args.release=20.12").returncode == 0
