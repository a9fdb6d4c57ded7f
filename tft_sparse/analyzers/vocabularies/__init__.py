"""Counting tokens, storing them in files, and looking them up."""
