"""Runs of W&B, MLflow and Comet. Each library is imported when its first run starts."""
