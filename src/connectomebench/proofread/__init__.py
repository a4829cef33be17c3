"""The proofread stage: from a volume without a truth to ranked joins."""
