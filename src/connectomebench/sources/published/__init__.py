"""The `published` source: the paper's own pictures and labels."""
