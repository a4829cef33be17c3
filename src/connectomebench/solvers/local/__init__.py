"""Open models that run in this process."""
