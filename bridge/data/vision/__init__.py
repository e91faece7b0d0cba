"""MNIST and CIFAR, in the folders and formats that Catalyst kept them in."""
