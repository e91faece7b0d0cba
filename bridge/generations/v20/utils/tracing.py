"""Tracing in 20.x."""

from bridge.utils.tracing import trace_model

__all__ = ["trace_model"]
