"""Only its import is checked."""
