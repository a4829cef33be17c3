"""The paper's claims and our own findings, each with a status that the numbers decide. docs/reviewers.md has the rules.

`rows` makes rows of scores, `statements` says which rows each claim compares, and `status` counts the comparisons.
"""
