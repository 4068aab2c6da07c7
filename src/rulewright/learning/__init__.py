"""The families of learners, their objectives, and fitting one model."""
