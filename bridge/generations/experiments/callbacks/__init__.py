"""The logic of the callbacks that 19.x and 20.x share."""
