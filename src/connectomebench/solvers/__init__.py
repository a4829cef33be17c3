"""The run stage: from questions to replies."""
