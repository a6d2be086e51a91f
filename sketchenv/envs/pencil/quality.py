"""How well a sheet's marks match its objects."""

import numpy as np

from sketchenv.canvas.jit import inlined, kernel
from sketchenv.envs.pencil.sheet import AREA, IN_CROWD, MARKS, NEAREST, OBJECTS, SHARED, Sheet

METRICS = ("score", "mask_ap", "marks", "matches", "extras")
TERMS = (*METRICS, "overlap")
SCORE, MASK_AP, MARKED, MATCHES, EXTRAS, OVERLAP = range(len(TERMS))
MATCH_ABOVE = 0.5
IOU_THRESHOLDS, RECALLS = np.linspace(0.5, 0.95, 10), np.linspace(0, 1, 101)  # COCO's, to the last bit


@kernel
def ious(sheet: Sheet) -> np.ndarray:
    """By a mark's number, its intersection over union with the object that it fits best."""
    found = np.zeros(sheet.counts[MARKS] + 1)
    for mark in range(1, len(found)):
        tally = sheet.tallies[mark]
        found[mark] = tally[SHARED] / max(tally[AREA] + sheet.areas[tally[NEAREST]] - tally[SHARED], 1)
    return found


@inlined
def _crowd_share(sheet: Sheet, mark: int) -> float:
    """The share of a mark that lies in a crowd."""
    return sheet.tallies[mark, IN_CROWD] / max(sheet.tallies[mark, AREA], 1)


@kernel
def rescore(sheet: Sheet) -> None:
    """Set the terms. Neither marks nor objects overlap their own kind, so over one half a match is the only one."""
    objects, marks, terms = sheet.counts[OBJECTS], sheet.counts[MARKS], sheet.terms
    terms[MARKED] = marks
    if not objects:  # the picture has no labels
        return
    fits, best = ious(sheet), np.zeros(objects + 1)
    counted = matches = touched = 0
    matched_iou = any_iou = precision = 0.0
    for mark in range(1, marks + 1):
        iou, nearest = fits[mark], sheet.tallies[mark, NEAREST]
        counted += iou > MATCH_ABOVE or _crowd_share(sheet, mark) <= 0.5
        best[nearest] = max(best[nearest], iou)
    for iou in best:
        touched, any_iou = touched + (iou > 0), any_iou + iou
        if iou > MATCH_ABOVE:
            matches, matched_iou = matches + 1, matched_iou + iou
    for threshold in IOU_THRESHOLDS:
        precision += _average_precision(sheet, fits, threshold) if touched else 0
    # Matches, and half of the misses and of the extras, come to half of the objects and the marks.
    terms[SCORE], terms[OVERLAP] = (
        2 * matched_iou / (objects + counted),
        2 * any_iou / (objects + max(counted, touched)),
    )
    terms[MASK_AP], terms[MATCHES], terms[EXTRAS] = precision / len(IOU_THRESHOLDS), matches, counted - matches


@kernel
def _average_precision(sheet: Sheet, fits: np.ndarray, threshold: float) -> float:
    """As pycocotools has it, for marks that are ranked in the order in which they were made."""
    objects = sheet.counts[OBJECTS]
    is_taken, precisions = np.zeros(objects + 1, np.bool_), np.zeros(objects + 2)  # by the count of objects found
    found = ranked = 0
    for mark in range(1, sheet.counts[MARKS] + 1):
        nearest = sheet.tallies[mark, NEAREST]
        if fits[mark] >= threshold and not is_taken[nearest]:
            is_taken[nearest], found, ranked = True, found + 1, ranked + 1
            precisions[found] = found / ranked
        elif _crowd_share(sheet, mark) < threshold:
            ranked += 1
    for count in range(found, -1, -1):
        precisions[count] = max(precisions[count], precisions[count + 1])
    total, count = 0.0, 0
    for recall in RECALLS:
        while count / objects < recall:
            count += 1
        total += precisions[count]
    return total / len(RECALLS)
