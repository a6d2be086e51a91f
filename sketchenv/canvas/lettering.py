"""A single-stroke alphabet of capitals and digits, so that text needs no font file and can be written with a pen."""

import unicodedata

from sketchenv.canvas.shapes import Colour, Drawing, Point, curve

Curve = tuple[Point, Point, Point]  # a quadratic curve's start, control and end

_GLYPH_WIDTH, _GLYPH_HEIGHT, _PITCH = 6, 8, 9
# Each stroke is two or three points, and each point the digits x and y.
_RING = "30 00 04|04 08 38|38 68 64|64 60 30"
_GLYPHS = {
    "A": "08 30|30 68|15 55",
    "B": "00 08|00 50 52|52 54 04|04 64 66|66 68 08",
    "C": "61 50 30|30 00 04|04 08 38|38 58 67",
    "D": "00 08|00 60 64|64 68 08",
    "E": "00 08|00 60|04 54|08 68",
    "F": "00 08|00 60|04 54",
    "G": "61 50 30|30 00 04|04 08 38|38 68 64|64 34",
    "H": "00 08|60 68|04 64",
    "I": "30 38|10 50|18 58",
    "J": "50 56|56 58 38|38 08 06",
    "K": "00 08|60 05|23 68",
    "L": "00 08|08 68",
    "M": "08 00|00 35|35 60|60 68",
    "N": "08 00|00 68|68 60",
    "O": _RING,
    "P": "00 08|00 60 62|62 65 05",
    "Q": _RING + "|36 69",
    "R": "00 08|00 60 62|62 64 04|24 68",
    "S": "61 50 30|30 00 02|02 04 34|34 64 66|66 68 38|38 18 07",
    "T": "00 60|30 38",
    "U": "00 05|05 08 38|38 68 65|65 60",
    "V": "00 38|38 60",
    "W": "00 18|18 33|33 58|58 60",
    "X": "00 68|60 08",
    "Y": "00 34|60 34|34 38",
    "Z": "00 60|60 08|08 68",
    "0": "30 10 14|14 18 38|38 58 54|54 50 30",
    "1": "12 30|30 38",
    "2": "12 10 30|30 81 18|18 58",
    "3": "11 20 30|30 82 34|34 54 56|56 59 17",
    "4": "40 06|06 66|40 48",
    "5": "50 10|10 14|14 52 56|56 59 17",
    "6": "50 10 15|15 18 38|38 58 56|56 52 15",
    "7": "10 50|50 28",
    "8": "30 02 34|34 76 38|38 06 34|34 62 30",
    "9": "18 58 53|53 50 30|30 10 12|12 16 53",
    "-": "14 54",
    "+": "14 54|32 36",
    ".": "37 38",
    "'": "30 32",
    " ": "",
}
_UNKNOWN = "00 60|60 68|68 08|08 00"
ADVANCE = _PITCH / _GLYPH_HEIGHT  # from one letter to the next, in letter heights


def letter_paths(text: str, x: float, y: float, height: float, squeeze: float = 1) -> list[Curve]:
    """The curves that write `text`, centred on (x, y), in letters `height` high and `squeeze` times their usual width.

    Accents are dropped, and an unknown character is a box.
    """
    letters = [c for c in unicodedata.normalize("NFD", text.upper()) if not unicodedata.combining(c)]
    unit = height / _GLYPH_HEIGHT
    text_width = _PITCH * len(letters) - (_PITCH - _GLYPH_WIDTH)
    paths = []
    for index, letter in enumerate(letters):
        left, top = _PITCH * index - text_width / 2, -_GLYPH_HEIGHT / 2
        for stroke in _glyph(letter):
            points = [(x + (left + across) * unit * squeeze, y + (top + down) * unit) for across, down in stroke]
            start, end = points[0], points[-1]
            halfway = (start[0] + end[0]) / 2, (start[1] + end[1]) / 2
            paths.append((start, points[1] if len(points) == 3 else halfway, end))
    return paths


def _glyph(letter: str) -> list[list[tuple[int, int]]]:
    strokes = _GLYPHS.get(letter, _UNKNOWN).split("|")
    return [[(int(point[0]), int(point[1])) for point in stroke.split()] for stroke in strokes if stroke]


def write(drawing: Drawing, text: str, x: float, y: float, height: float, colour: Colour) -> None:
    """Draw `text` centred on (x, y), in letters `height` high."""
    for path in letter_paths(text, x, y, height):
        drawing.line(curve(*path, pieces=4), height / 7, colour)
