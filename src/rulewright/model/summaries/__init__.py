"""What a model keeps of its training rows beside its rules: for reasons, drift and intervals."""
