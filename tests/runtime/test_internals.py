"""Fails when Lightning moves what `bridge.runtime.internals` reaches for."""

import copy

import lightning
import pytest
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.demos import BoringModel
from lightning.pytorch.plugins.environments import LightningEnvironment
from lightning.pytorch.strategies import DDPStrategy
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import allreduce_hook
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard

from bridge.runtime import internals
from bridge.runtime.backwards import BackwardsThrough


class Counting(BoringModel):
    def __init__(self):
        super().__init__()
        self.events = []

    def on_train_batch_end(self, outputs, batch, batch_idx):
        self.events.append("train")
        if batch_idx == 1:
            internals.end_training_batches(self.trainer)

    def on_validation_start(self):
        self.events.append("validate")

    def on_fit_start(self):
        internals.set_max_epochs(self.trainer, 2)


@pytest.mark.usefixtures("folder")
def test_an_epoch_can_be_ended_early_and_the_epochs_set_late():
    module = Counting()
    lightning.Trainer(max_epochs=5, num_sanity_val_steps=0, barebones=True).fit(module)
    assert module.events == ["train", "train", "validate"] * 2


@pytest.mark.usefixtures("folder")
@pytest.mark.parametrize("precision", ["32-true", "64-true", "bf16-true"])
@pytest.mark.parametrize("hook", ["on_validation_epoch_end", "on_train_epoch_end"])
def test_callbacks_see_a_metric_that_is_shown_as_one_that_is_logged(hook, precision):
    def seen_after(publish):
        module = BoringModel()
        setattr(module, hook, lambda: publish(module, {"a": [0.3, 0.1, 0.2][module.current_epoch]}))
        best = ModelCheckpoint(monitor="a", save_on_train_epoch_end="train" in hook)
        limits = {"max_epochs": 3, "limit_train_batches": 1, "limit_val_batches": 1}
        trainer = lightning.Trainer(callbacks=best, precision=precision, logger=False, **limits)
        trainer.fit(module)
        last = trainer.callback_metrics["a"]
        return best.best_model_score.item(), last.item(), last.dtype, last.shape

    logged = seen_after(lambda module, metrics: module.log_dict(metrics))
    assert seen_after(internals.show_to_callbacks) == logged
    assert logged[:2] == pytest.approx((0.1, 0.2))


def test_a_backward_pass_is_known_from_inside_and_can_pass_by_a_mode():
    leaf, seen = torch.ones(1, requires_grad=True), []
    leaf.register_hook(lambda _: seen.append(internals.is_in_backward()))
    with BackwardsThrough(lambda *_: seen.append("intercepted")):
        internals.run_backward([leaf * 2], [torch.full((1,), 3.0)])
    assert seen == [True] and leaf.grad == 6 and not internals.is_in_backward()


def test_every_backward_pass_can_be_redirected():
    def doubled(losses, backward, options):
        seen.append((options["create_graph"], len(options["inputs"])))
        backward([2 * it for it in losses])

    leaf, seen = torch.ones(1, requires_grad=True), []
    undo = internals.redirect_backward_passes(doubled)
    try:
        (leaf * 1).backward()
        torch.autograd.backward([leaf * 10], inputs=[leaf])
        assert torch.autograd.grad(leaf * 5, leaf)[0] == 5
        internals.run_backward([leaf * 100], [torch.ones(1)])
    finally:
        undo()
    (leaf * 1000).backward()
    assert seen == [(False, 0), (False, 1)] and leaf.grad == 1122


@pytest.mark.parametrize("sparse", [False, True])
def test_a_sparse_gradient_is_foreseen(sparse):
    weight, index = torch.ones(3, 2, requires_grad=True), torch.zeros(1, 2, dtype=torch.long)
    outputs = [
        torch.nn.functional.embedding(index, weight, sparse=sparse),
        torch.nn.functional.embedding_bag(index, weight, sparse=sparse),
        weight.gather(0, index, sparse_grad=sparse),
    ]
    assert [internals.gives_sparse_gradient(it.grad_fn) for it in outputs] == [sparse] * 3


def test_any_tensor_can_be_a_modules_parameter():
    leaf = torch.ones(1, requires_grad=True)
    assert next(internals.module_of([leaf]).parameters()) is leaf


@pytest.mark.usefixtures("folder")
@pytest.mark.parametrize("is_kept", [False, True])
def test_a_teardown_can_leave_the_module_where_it_is(is_kept):
    class Staying(BoringModel):
        was_moved = False

        def cpu(self):
            self.was_moved = True

    trainer = lightning.Trainer(max_steps=1, limit_val_batches=0, barebones=True)
    if is_kept:
        internals.keep_in_place_at_teardown(trainer.strategy)
    trainer.fit(module := Staying())
    assert module.was_moved != is_kept


@pytest.fixture
def one_rank():
    store = torch.distributed.HashStore()
    torch.distributed.init_process_group("gloo", store=store, rank=0, world_size=1)
    yield
    torch.distributed.destroy_process_group()


@pytest.mark.usefixtures("one_rank")
def test_collective_calls_are_counted():
    before = internals.count_collectives()
    torch.distributed.all_reduce(torch.ones(1))
    assert internals.count_collectives() == before + 1


@pytest.mark.usefixtures("one_rank")
def test_the_groups_store_is_found():
    internals.default_store().set("key", "value")
    assert internals.default_store().get("key") == b"value"


@pytest.mark.usefixtures("one_rank")
def test_ddp_is_built_with_more_options_and_its_hook_and_taken_off_again():
    def counting(state, bucket):
        state.append(bucket.index())
        return allreduce_hook(None, bucket)

    buckets, model = [], torch.nn.Linear(2, 2)
    given = {"ddp_comm_state": buckets, "ddp_comm_hook": counting, "bucket_cap_mb": 3}
    strategy = DDPStrategy(parallel_devices=[torch.device("cpu")], **given)
    strategy.cluster_environment, strategy.model = LightningEnvironment(), BoringModel()
    strategy.model.layer = model
    internals.configure_ddp(strategy, {"find_unused_parameters": True}, None)
    assert internals.ddp_options(strategy) == {"bucket_cap_mb": 3}
    assert strategy.model.find_unused_parameters
    strategy.model(torch.ones(2)).sum().backward()
    loss = strategy.model(torch.ones(2)).sum()
    internals.remove_reducer_hooks(strategy.model)
    loss.backward()
    assert buckets == [0]


def test_views_and_gradient_hooks_are_seen():
    leaf = torch.ones(2, requires_grad=True)
    assert internals.is_view(leaf[:1]) and not internals.is_view(leaf * 2)
    assert internals.count_gradient_hooks(leaf) == 0
    leaf.register_hook(torch.sign)
    leaf.register_post_accumulate_grad_hook(print)
    assert internals.count_gradient_hooks(leaf) == 2


@pytest.mark.usefixtures("one_rank")
def test_fully_shard_comes_off_without_a_trace_and_goes_on_again():
    model = torch.nn.Linear(2, 2)
    model.register_forward_hook(lambda *_: None)
    before = {name: copy.copy(it) for name, it in vars(model).items() if name != "_parameters"}
    parameters = dict(model.named_parameters())
    for _ in range(2):
        undo = internals.undoing_fully_shard(model)
        fully_shard(model, mesh=init_device_mesh("cpu", (1,)))
        model(torch.ones(2)).sum().backward()
        undo()
        assert type(model) is torch.nn.Linear
        assert {name: it for name, it in vars(model).items() if name != "_parameters"} == before
        for name, parameter in parameters.items():
            setattr(model, name, parameter)


@pytest.mark.usefixtures("folder")
def test_a_lean_module_is_spared_the_hooks_but_for_the_transfer():
    class Lean(internals.LeanModule, BoringModel):
        def __init__(self):
            super().__init__()
            self.seen = []

        def on_before_batch_transfer(self, batch, dataloader_idx):
            raise AssertionError("Lightning no longer asks `_on_before_batch_transfer`")

        on_after_batch_transfer = on_before_batch_transfer

        def transfer_batch_to_device(self, batch, device, dataloader_idx):
            self.seen.append("transfer")
            return batch

        def on_train_batch_start(self, batch, batch_idx):
            self.seen.append(vars(self)["_current_fx_name"])

    module = Lean()
    lightning.Trainer(max_steps=1, limit_val_batches=0, barebones=True).fit(module)
    assert module.seen == ["transfer", "on_train_batch_start"]


@pytest.mark.usefixtures("folder")
def test_progress_can_be_set_and_steps_be_counted():
    class Manual(BoringModel):
        automatic_optimization = False

        def setup(self, stage):
            internals.set_progress(self.trainer, epochs=2, optimizer_steps=10)

        def training_step(self, batch):
            assert internals.is_in_training_step(self)
            internals.count_optimizer_steps(self.trainer, 1)

    limits = {"limit_train_batches": 4, "limit_val_batches": 0}
    (trainer := lightning.Trainer(max_epochs=3, barebones=True, **limits)).fit(Manual())
    assert (trainer.current_epoch, trainer.global_step) == (3, 14)


def test_a_trainers_arguments_can_be_read_and_overridden():
    given = {"use_distributed_sampler": False, "model_registry": "a/b", "overfit_batches": 2}
    trainer = lightning.Trainer(**given)
    assert {name: internals.setting_of(trainer, name) for name in given} == given
    undo = internals.override_settings(trainer, num_sanity_val_steps=0)
    assert trainer.num_sanity_val_steps == 0
    undo()
    assert trainer.num_sanity_val_steps == 2


@pytest.mark.usefixtures("folder")
def test_a_loop_can_be_made_to_ask_the_module_for_its_data():
    class Taking(BoringModel):
        def setup(self, stage):
            taken.extend(
                internals.take_data_source(self.trainer, loop) for loop in ("train", "val")
            )
            taken.append(internals.datamodule_of_call(self.trainer))

    taken, data = [], lightning.LightningDataModule()
    (trainer := lightning.Trainer(max_steps=1, barebones=True)).fit(Taking(), datamodule=data)
    assert taken == [data] * 3 and trainer.global_step == 1


@pytest.mark.parametrize("clip", [torch.nn.utils.clip_grad_norm_, torch.nn.utils.clip_grad_value_])
def test_clipping_can_be_watched(clip):
    calls, weight = [], torch.ones(1, requires_grad=True)
    weight.sum().backward()
    undo = internals.watch_clipping(lambda: calls.append(1))
    clip([weight], 0.5)
    undo()
    seen = len(calls)
    clip([weight], 0.5)
    assert len(calls) == seen > 0


@pytest.mark.filterwarnings("error")
def test_a_scheduler_can_be_told_of_a_skipped_step():
    optimizer = torch.optim.SGD([torch.ones(1, requires_grad=True)], 0.1)
    scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 1)
    internals.note_step_for_schedulers(optimizer)
    scheduler.step()
    assert scheduler.last_epoch == 1


@pytest.mark.usefixtures("folder")
@pytest.mark.parametrize("is_automatic", [True, False])
def test_a_fit_goes_on_from_the_progress_in_a_checkpoint(is_automatic):
    class Stepping(BoringModel):
        automatic_optimization = is_automatic

        def training_step(self, batch):
            if not is_automatic:
                self.optimizers().step()
            return self.step(batch)

    module = Stepping()
    checkpoint = {
        "pytorch-lightning_version": lightning.__version__,
        "state_dict": module.state_dict(),
        "optimizer_states": [],
        "lr_schedulers": [],
    }
    torch.save(checkpoint | internals.progress_in_checkpoint(epochs=2, steps=10), "made.ckpt")
    limits = {"limit_train_batches": 4, "limit_val_batches": 0}
    trainer = lightning.Trainer(max_epochs=3, barebones=True, **limits)
    trainer.fit(module, ckpt_path="made.ckpt")
    assert (trainer.current_epoch, trainer.global_step) == (3, 14)


def test_the_names_of_a_loaders_workers_and_a_schedulers_counters():
    loader = torch.utils.data.DataLoader([0], num_workers=1, persistent_workers=True)
    workers = iter(loader)
    assert iter(loader) is workers
    internals.forget_workers(loader)
    assert iter(loader) is not workers
    optimizer = torch.optim.SGD([torch.ones(1, requires_grad=True)], 0.1)
    scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 1)
    assert set(internals.SCHEDULER_COUNTERS) <= set(vars(scheduler))


def test_a_models_calls_can_be_redirected_for_a_while():
    model, one = torch.nn.Identity(), torch.ones(1)
    undo = internals.redirect_calls(model, lambda it: 2 * internals.call_plainly(model, it))
    assert model(one) == 2 and copy.deepcopy(model)(one) == 1
    undo()
    assert model(one) == 1


def test_writes_to_a_tensor_are_counted():
    before = internals.count_writes(tensor := torch.ones(1))
    assert internals.count_writes(tensor.add_(1)) == before + 1
