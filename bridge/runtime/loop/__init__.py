"""A stage as a LightningModule, and the Trainer that runs it."""
