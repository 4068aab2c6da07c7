"""Covering learners: find a rule, set aside the rows that it covers, and repeat."""
