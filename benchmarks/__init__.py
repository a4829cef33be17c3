"""`make bench`. docs/measurements.md has the figures, and each benchmark's docstring its method."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))  # For the stand-ins and the tests' helpers.
