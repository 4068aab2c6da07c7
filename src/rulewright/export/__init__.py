"""Models in other systems' formats, and the HTML report."""
