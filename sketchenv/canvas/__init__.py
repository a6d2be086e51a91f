"""The stroke and the score. Arrays in, arrays out."""

from sketchenv.canvas.images import ImageError, load_image
from sketchenv.canvas.raster import draw_stroke
from sketchenv.canvas.score import Similarity, similarity

__all__ = ["ImageError", "Similarity", "draw_stroke", "load_image", "similarity"]
