"""The helpers whose signature or behaviour is particular to 21.x."""
