"""What 21.x and 22.x share: a runner that builds its own parts, with an engine and loggers."""
