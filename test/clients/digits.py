"""The example models, and three rows for them: two digits, and one that is out of range."""

import numpy
from PIL import Image

PHOENIX, CSPS = "mnist-phoenix", "mnist-csps-phase"
DIGITS = [numpy.asarray(Image.open(f"examples/digits/{n}.png").convert("L")) / 255 for n in (3, 7)]
ROWS = numpy.array([*DIGITS, DIGITS[0] + 9], dtype=numpy.float32).reshape(3, 1, 28, 28)
