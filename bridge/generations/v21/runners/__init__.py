"""The runners of 21.x."""
