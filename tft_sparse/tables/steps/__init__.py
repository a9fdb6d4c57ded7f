"""The steps from an opened table to examples: SQL, grouping, next events, splits and shuffling."""
