"""Standing in for Catalyst: the releases, their names and the import hook."""
