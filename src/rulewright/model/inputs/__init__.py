"""A user's rows, in any container and spelling, as the numbers that a model reads."""
