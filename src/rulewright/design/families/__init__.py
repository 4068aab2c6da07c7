"""Searching over sites that share their columns, for a learner that carries their rules to a new one."""
