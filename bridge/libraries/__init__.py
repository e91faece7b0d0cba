"""The libraries beside Catalyst that have moved since. Importing this imports none of them."""
