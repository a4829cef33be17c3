"""A run of a study, its steps and its goals. It hands each stage its input, and does no stage's work."""

from pathlib import Path

REFERENCE = Path("results/reference")
SOLVER_REVIEW = "solver-review"
"""The goal of `review` with a solver."""
