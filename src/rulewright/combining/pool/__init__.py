"""Pools of models to combine: the quick one, the paper's, and how any pool is trained."""
