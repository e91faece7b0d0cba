"""The generator's front end for configs: YAML stages for LightningCLI, and a DataModule."""
