"""The plan: which steps lead to a goal, and what each is handed."""
