"""The NEURD baseline (paper, Appendix H). docs/neurd.md explains it."""
