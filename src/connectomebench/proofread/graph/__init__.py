"""Pieces, their contacts and the features of those, measured from a volume's chunks."""
