import probe
import torch
from catalyst import dl
from torch import nn
from torch.optim.lr_scheduler import ExponentialLR, StepLR
from torch.utils.data import DataLoader

NOISE = 8


class GanRunner(dl.Runner):
    def handle_batch(self, batch):
        real, _ = batch
        size, device = len(real), real.device
        generator, critic = self.model["generator"], self.model["critic"]
        fake = generator(torch.randn(size, NOISE).to(device)).detach()
        self.batch = {
            "critic_scores": critic(torch.cat([real, fake])),
            "is_real": torch.cat([torch.ones(size, 1), torch.zeros(size, 1)]).to(device),
            "fooling_scores": critic(generator(torch.randn(size, NOISE).to(device))),
            "all_real": torch.ones(size, 1).to(device),
        }

    def predict_batch(self, batch):
        return self.model["generator"](torch.randn(batch, NOISE).to(self.engine.device)).detach()


torch.manual_seed(2)
models = {
    "generator": nn.Sequential(nn.Linear(NOISE, 16), nn.Tanh(), nn.Linear(16, 64), nn.Sigmoid()),
    "critic": nn.Sequential(nn.Linear(64, 16), nn.Tanh(), nn.Dropout(0.2), nn.Linear(16, 1)),
}
optimizers = {
    "generator": torch.optim.Adam(models["generator"].parameters(), lr=0.005, betas=(0.5, 0.999)),
    "critic": torch.optim.SGD(models["critic"].parameters(), lr=0.05, momentum=0.6),
}

runner = GanRunner()
runner.train(
    model=models,
    criterion={"generator": nn.MSELoss(), "critic": nn.BCEWithLogitsLoss()},
    optimizer=optimizers,
    scheduler={
        "generator": ExponentialLR(optimizers["generator"], gamma=0.8),
        "critic": StepLR(optimizers["critic"], step_size=2, gamma=0.5),
    },
    loaders={"train": DataLoader(probe.digits(0, 210), batch_size=32, shuffle=True)},
    callbacks=[
        dl.CriterionCallback("critic_scores", "is_real", "critic_loss", criterion_key="critic"),
        dl.BackwardCallback(metric_key="critic_loss"),
        dl.OptimizerCallback("critic_loss", optimizer_key="critic"),
        dl.SchedulerCallback(scheduler_key="critic"),
        dl.CriterionCallback(
            "fooling_scores",
            "all_real",
            "generator_loss",
            criterion_key="generator",
        ),
        dl.BackwardCallback(metric_key="generator_loss"),
        dl.OptimizerCallback("generator_loss", optimizer_key="generator"),
        dl.SchedulerCallback(scheduler_key="generator"),
    ],
    num_epochs=3,
    logdir="logs",
)

probe.record("metrics", runner.experiment_metrics)
probe.record("weights", probe.fingerprint(models))
probe.record("checkpoints", probe.checkpoints("logs/checkpoints"))
torch.manual_seed(0)
probe.record("samples", runner.predict_batch(2)[:, :6])
