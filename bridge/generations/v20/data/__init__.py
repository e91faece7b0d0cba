"""The data classes whose signature or behaviour is particular to 20.x."""
