"""Reading configs, and building what they describe."""
