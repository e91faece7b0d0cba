"""The front end for scripts and notebooks: each call that trains becomes a Trainer."""
