from .experiment import Runner

__all__ = ["Runner"]
