import torch
from torch import distributed as dist

from bridge.compat.v22 import utils


def take_part(rank, folder):
    dist.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
    own = torch.tensor(rank + 1.0)
    reduced = [utils.ddp_reduce(own, mode, utils.get_world_size()) for mode in ("sum", "mean")]
    seen = [utils.get_backend(), utils.all_gather("x" * utils.get_rank()), *reduced, own]
    torch.save(seen, folder / f"{rank}.pt")
    dist.destroy_process_group()


def test_collectives_work_on_cpu_ranks(tmp_path):
    torch.multiprocessing.start_processes(take_part, (tmp_path,), nprocs=2, start_method="fork")

    for rank in (0, 1):
        assert torch.load(tmp_path / f"{rank}.pt") == ["ddp", ["", "x"], 3, 1.5, rank + 1]
