"""The helpers whose signature or behaviour is particular to 19.x."""
