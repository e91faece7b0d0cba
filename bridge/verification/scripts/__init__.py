"""Scripts and notebooks: how they are started, and what they do beside their trainings."""
