"""One job of `catalyst-dl run --hydra` in 20.12."""

from typing import Any

from bridge.config.records import dump_code, dump_environment
from bridge.generations.common.hydra_jobs import instantiate, start_job, with_defaults
from bridge.generations.v20.components import distributed_cmd_run


def prepare_hydra_config(cfg: Any) -> Any:
    with_defaults(cfg, "vals distributed experiment runner models stages")
    for name in ("apex", "amp"):
        cfg.distributed.setdefault(name, cfg.args[name])
    return cfg


def main_worker(cfg: Any) -> None:
    expdir = start_job(cfg)
    experiment = instantiate(cfg.experiment, "experiment", cfg=cfg)
    runner = instantiate(cfg.runner, "runner")
    if experiment.logdir is not None:
        dump_environment(cfg, experiment.logdir)
        dump_code(expdir, experiment.logdir)
    distributed_cmd_run(runner.run_experiment, cfg.args.distributed, experiment)
