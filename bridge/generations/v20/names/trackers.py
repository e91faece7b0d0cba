"""Experiment trackers."""

NAMES = {"bridge.generations.v20.trackers": "WandbLogger WandbRunner SupervisedWandbRunner"}

LEFT_OUT = {
    "AlchemyLogger NeptuneLogger VisdomLogger Visdom": "Use TensorboardLogger or WandbLogger.",
    "AlchemyRunner SupervisedAlchemyRunner NeptuneRunner SupervisedNeptuneRunner": (
        "Use SupervisedRunner, which logs to TensorBoard, or SupervisedWandbRunner."
    ),
    "TelegramLogger": "Send the message from a callback of your own, in `on_loader_end`.",
}
