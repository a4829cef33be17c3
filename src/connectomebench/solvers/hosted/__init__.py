"""Models behind an HTTP API. docs/models.md explains budgets, retries and batches."""
