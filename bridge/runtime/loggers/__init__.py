"""Where metrics go: the console, CSV files, TensorBoard, trackers, and a Trainer's loggers."""
