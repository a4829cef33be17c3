"""The files that a lab takes away."""
