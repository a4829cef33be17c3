"""Training the scorer, and how far it may be trusted."""
