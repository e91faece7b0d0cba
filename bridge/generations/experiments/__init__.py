"""What 19.x and 20.x share: an experiment that a runner takes through its stages."""
