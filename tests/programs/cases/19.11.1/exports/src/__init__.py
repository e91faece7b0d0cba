from .experiment import Experiment, Runner

__all__ = ["Experiment", "Runner"]
