"""One job of `catalyst-dl run --hydra` in 21.x."""

from typing import Any

from bridge.generations.common.hydra_jobs import instantiate, start_job, with_defaults
from bridge.generations.v21 import scripts


def prepare_hydra_config(cfg: Any) -> Any:
    return with_defaults(cfg, "runner model stages")


def main_worker(cfg: Any) -> None:
    expdir = start_job(cfg)
    runner = instantiate(cfg.runner, "runner", cfg=cfg)
    if runner.logdir is not None:
        scripts.dump_environment(runner.logdir, cfg)
        scripts.dump_code(runner.logdir, expdir)
    runner.run()
