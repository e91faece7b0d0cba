"""The callbacks of 20.x that drive training."""
