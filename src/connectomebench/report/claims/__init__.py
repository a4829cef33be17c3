"""The paper's claims and our own findings, each with a status that the numbers decide.

`rows` says what each score rests on, `contrasts` compares the scores, and `status` counts those comparisons.
`statements` has the words and the commands. docs/reviewers.md states the rules.
"""
