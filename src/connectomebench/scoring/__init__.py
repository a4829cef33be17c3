"""From replies to scores. docs/protocols.md states the rules."""
