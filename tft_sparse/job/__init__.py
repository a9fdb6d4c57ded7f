"""The job: its options, and its passes over the data."""
