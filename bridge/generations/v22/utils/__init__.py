"""The helpers whose signature or behaviour is particular to 22.x."""
