"""Models in other systems' formats, and plots. Importing this loads no numerical library."""

from typing import Literal

Format = Literal["text", "sql", "python", "onnx", "fll", "scorecard"]
