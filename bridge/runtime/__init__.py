"""One stage of a Catalyst run as a LightningModule. Knows no release."""
