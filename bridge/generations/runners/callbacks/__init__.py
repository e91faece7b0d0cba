"""The logic of the callbacks that 21.x and 22.x share."""
