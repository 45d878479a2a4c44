"""A project's own test set: its files, its copies in the pool, and each round's score on it."""
