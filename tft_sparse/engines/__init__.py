"""Ways to spread the job's passes over workers."""
