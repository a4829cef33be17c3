"""What reviewers decided, and the result of laying that over a ranking."""
