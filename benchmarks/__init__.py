"""Timings and accuracy beside the peers. Run all with `python -m benchmarks SHARED_DIR`."""
