"""Records, geometry, the study, its folders, and small helpers."""
