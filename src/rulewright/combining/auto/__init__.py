"""The default combiner: a plain blend, and gated rules where they earn their place."""
