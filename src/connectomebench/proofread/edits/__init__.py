"""Joins: the rounds that make them, the neurons that they give, and a truth's judgement of them."""
