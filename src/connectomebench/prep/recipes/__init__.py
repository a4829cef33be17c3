"""How each kind of source becomes a dataset."""
