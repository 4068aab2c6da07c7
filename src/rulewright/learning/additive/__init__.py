"""Rules whose weights add up, grown on the gradient of the loss and tuned together. Start at `fit.py`."""
