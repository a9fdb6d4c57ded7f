"""The row model: any kind of tensor in, the same kind out."""
