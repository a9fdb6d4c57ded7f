"""Reading a finished output for training and serving."""
