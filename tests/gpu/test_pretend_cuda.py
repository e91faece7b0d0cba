"""The pretend GPU fails where CUDA does, and carries torch's own DataParallel and DDP."""

import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from tests.gpu import device_log
from tests.gpu.environment import with_gpus

START = """
import copy, os, threading
import pytest, torch
import torch.distributed as dist
from torch import nn
from torch.testing import assert_close

torch.manual_seed(0)
"""


@pytest.fixture
def run(python, folder):
    def run(code, gpus=2, **how):
        Path("script.py").write_text(START + textwrap.dedent(code))
        env = with_gpus(gpus, log="devices.jsonl")
        return python.run([sys.executable, "script.py"], folder, env, **how)

    return run


def assert_passes(done):
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("x + torch.ones(2)", "same device: cpu and cuda:0"),
        ("x + x.to(1)", "same device: cuda:0 and cuda:1"),
        ("nn.Linear(2, 2)(x)", "same device"),
        ("torch.zeros(()).add_(x.sum())", "same device"),
        ("torch.ones(2)[x.long()]", "same device"),
        ("(x * 2).numpy()", "can't convert cuda:0"),
        ("x.cuda(2)", "invalid device ordinal"),
        ("list(torch.utils.data.DataLoader(x, num_workers=1))", "forked subprocess"),
        ("nn.DataParallel(nn.Linear(2, 2))(x)", "found one of them on device: cpu"),
    ],
)
def test_a_planted_fault_raises(run, fault, message):
    done = run(f"x = torch.ones(2, device='cuda')\n{fault}")
    assert done.returncode == 1 and message in done.stderr


def test_what_cuda_allows_passes(run):
    code = """
    torch.cuda.set_device(1)
    x = torch.ones(2).cuda() * torch.tensor(3.0)
    assert x[torch.tensor([0])].device == torch.device("cuda:1")
    assert x.cpu().numpy().tolist() == [3, 3]
    torch.save(x, "x.pt")
    assert torch.load("x.pt").device == x.device and torch.load("x.pt", "cpu").is_cpu
    assert len(list(torch.utils.data.DataLoader(x.cpu(), num_workers=1, pin_memory=True))) == 2
    """
    assert_passes(run(code))


def test_nccl_refuses_cpu_tensors_and_gloo_takes_them(run):
    code = """
    dist.init_process_group("nccl", store=dist.HashStore(), rank=0, world_size=1)
    dist.all_reduce(torch.ones(1).cuda())
    dist.all_reduce(torch.ones(1), group=dist.new_group(backend="gloo"))
    with pytest.raises(RuntimeError, match="device type cpu"):
        dist.all_reduce(torch.ones(1))
    """
    assert_passes(run(code))


def test_a_cold_process_and_its_child_see_the_gpus():
    child = "import torch; print(torch.cuda.device_count(), torch.ones(1).cuda(2).device)"
    code = f"{child}; import subprocess, sys; subprocess.run([sys.executable, '-c', {child!r}])"
    output = subprocess.check_output([sys.executable, "-c", code], env=with_gpus(3), text=True)
    assert output == "3 cuda:2\n" * 2


def test_data_parallel_splits_the_batch_and_adds_up_the_gradients(run):
    code = """
    seen = []

    class Net(nn.Sequential):
        def forward(self, x):
            is_main = threading.current_thread() is threading.main_thread()
            seen.append((str(x.device), len(x), torch.cuda.current_device(), is_main))
            return super().forward(x)

    def gradients(net, x):
        x = x.clone().requires_grad_()
        output = net(x)
        (slope,) = torch.autograd.grad(output.sum(), x, create_graph=True)
        (output.square().sum() + slope.square().sum()).backward()
        return [it.cpu() for it in (output, x.grad, *(it.grad for it in net.parameters()))]

    net, x = Net(nn.Linear(4, 5), nn.Tanh(), nn.Linear(5, 2)), torch.randn(8, 4)
    parallel = nn.DataParallel(copy.deepcopy(net).cuda())
    got = gradients(parallel, x.cuda())
    assert sorted(seen) == [(f"cuda:{i}", rows, i, False) for i, rows in enumerate([3, 3, 2])]
    assert_close(got, gradients(net, x))
    with torch.no_grad():
        assert parallel(x[:2]).device == torch.device("cuda:0")
    """
    assert_passes(run(code, gpus=3))


def test_data_parallel_keeps_the_first_replicas_statistics(run):
    code = """
    norm, x = nn.BatchNorm1d(1, momentum=1).cuda(), torch.tensor([[1.0], [3.0], [10.0], [30.0]])
    nn.DataParallel(norm)(x)
    assert norm.running_mean.item() == 2
    """
    assert_passes(run(code))


def test_a_tensor_left_on_the_first_gpu_fails_in_the_second_replica(run):
    code = """
    class Net(nn.Linear):
        def forward(self, x):
            return super().forward(x) + offset

    offset = torch.ones(2).cuda()
    nn.DataParallel(Net(2, 2).cuda())(torch.ones(4, 2))
    """
    errors = run(code).stderr
    assert "in replica 1" in errors and "same device: cuda:0 and cuda:1" in errors


def test_autocast_belongs_to_a_device_and_a_thread(run):
    code = """
    on_cpu, on_gpu, x = nn.Linear(2, 2), nn.Linear(2, 2).cuda(), torch.ones(4, 2)
    with torch.autocast("cuda", torch.bfloat16):
        assert (on_cpu(x).dtype, on_gpu(x.cuda()).dtype) == (torch.float32, torch.bfloat16)
        assert nn.DataParallel(on_gpu)(x).dtype == torch.float16  # replicas are told no dtype
    with torch.autocast("cpu"):
        assert (on_cpu(x).dtype, on_gpu(x.cuda()).dtype) == (torch.bfloat16, torch.float32)
    assert nn.DataParallel(on_gpu)(x).dtype == torch.float32
    """
    assert_passes(run(code))


def test_scaled_gradients_pass_through_checkpointed_replicas(run):
    code = """
    from torch.utils.checkpoint import checkpoint

    class Net(nn.Linear):
        def forward(self, x):
            return checkpoint(super().forward, x, use_reentrant=False)

    net, scaler = Net(1, 1).cuda(), torch.amp.GradScaler("cuda", init_scale=8)
    with torch.autocast("cuda"):
        loss = nn.DataParallel(net)(torch.ones(4, 1)).sum()
    scaler.scale(loss).backward()
    assert net.weight.grad.item() == 32
    scaler.unscale_(torch.optim.SGD(net.parameters()))
    assert net.weight.grad.item() == 4
    """
    assert_passes(run(code))


@pytest.mark.parametrize("hook", ["None", "default_hooks.allreduce_hook"])
def test_stock_ddp_averages_the_gradients_of_two_gpus(run, hook):
    code = f"""
    import lightning
    from lightning.pytorch.strategies import DDPStrategy
    from torch.distributed.algorithms.ddp_comm_hooks import default_hooks

    class Module(lightning.LightningModule):
        def __init__(self, net):
            super().__init__()
            self.net = net

        def training_step(self, batch):
            assert isinstance(self.trainer.model, nn.parallel.DistributedDataParallel)
            loss = self.net(batch).square().mean()
            self.log("loss", loss, sync_dist=True)
            return loss

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.1)

    net, x = nn.Linear(4, 2), torch.randn(8, 4)
    module, strategy = Module(copy.deepcopy(net)), DDPStrategy(ddp_comm_hook={hook})
    trainer = lightning.Trainer(accelerator="cuda", devices=2, strategy=strategy, max_epochs=3)
    trainer.fit(module, torch.utils.data.DataLoader(x, batch_size=4))
    for _ in range(3):
        gradients = torch.autograd.grad(net(x).square().mean(), list(net.parameters()))
        for parameter, gradient in zip(net.parameters(), gradients):
            parameter.data -= 0.1 * gradient
    assert_close(module.net.state_dict(), net.state_dict())
    """
    assert_passes(run(code, warm_child=True))
    assert device_log.read("devices.jsonl", "step") == [["cuda:0"], ["cuda:1"]]
