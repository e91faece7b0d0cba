"""Asks an experiment about itself without training it."""

import probe
from catalyst.dl import ConfigExperiment
from catalyst.utils import load_ordered_yaml, merge_dicts
from torch.utils.data import BatchSampler, DistributedSampler

from src import Experiment

with open("base.yml") as stream:
    base = load_ordered_yaml(stream)

experiment = Experiment(
    merge_dicts(
        base,
        {
            "monitoring_params": {"project": "digits"},
            "stages": {"infer": {}},
        },
    )
)
probe.record(
    "experiment",
    {
        "keywords": Experiment.STAGE_KEYWORDS,
        "stages": experiment.stages,
        "initial_seed": experiment.initial_seed,
        "logdir": experiment.logdir,
        "monitoring_params": experiment.monitoring_params,
        "distributed_params": list(experiment.distributed_params),
        "state_params": experiment.get_state_params("tune"),
        "optimizer_params": experiment.stages_config["tune"]["optimizer_params"],
        "scheduler": experiment.get_scheduler("tune", optimizer=None),
        "callbacks": list(experiment.get_callbacks("tune")),
        "infer_callbacks": list(experiment.get_callbacks("infer")),
    },
)

homeless = Experiment(merge_dicts(base, {"args": {"logdir": "None"}}))
probe.record("no logdir", homeless.logdir)


class Sharded(ConfigExperiment):
    def get_datasets(self, stage, **params):
        rows = probe.digits(0, 100)
        shard = DistributedSampler(rows, num_replicas=2, rank=1)
        if stage == "fit":
            return {"train": {"dataset": rows, "sampler": shard}}
        batches = BatchSampler(shard, 10, drop_last=False)
        return {"train": {"dataset": rows, "sampler": shard, "batch_sampler": batches}}


worker = Sharded(
    merge_dicts(
        base,
        {
            "args": {"logdir": None, "baselogdir": "runs"},
            "distributed_params": {"rank": 1},
        },
    )
)
probe.record("rank suffix", worker.logdir.split(".")[-1])
loader = worker.get_loaders("fit")["train"]
probe.record("shard batches", [len(labels) for _, labels in loader])
try:
    worker.get_loaders("tune")
except ValueError:
    probe.record("distributed batch_sampler", "refused")
