"""Models as text that people read and edit, and that loads back."""
