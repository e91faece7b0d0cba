"""One script and one config project, for the releases of 2021 before the last."""
