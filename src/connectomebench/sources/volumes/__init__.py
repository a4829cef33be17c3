"""The `volumes` source: the difference between an automatic and a proofread label volume gives the edits."""
