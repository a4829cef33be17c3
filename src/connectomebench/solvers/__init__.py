"""What answers questions."""
