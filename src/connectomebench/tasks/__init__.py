"""The five tasks: what is asked, and how an answer is read."""
