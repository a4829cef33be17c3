"""Prepares merge errors for NEURD, and runs its adapter in containers. The two meet only in files."""
