"""From replies to scores. docs/scoring.md states the rules."""
