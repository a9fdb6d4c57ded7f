"""Functions that need a full pass over the data."""
