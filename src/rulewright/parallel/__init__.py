"""Threads, Dask, and stopping early."""
