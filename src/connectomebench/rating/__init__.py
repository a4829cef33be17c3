"""The rating page, where people answer the questions that models get, and label segments."""
