"""The middle of some ink, as *branches*: runs of pixels between its junctions and its ends."""

import numpy as np
from skimage.morphology import skeletonize

from sketchenv.tools import InvalidCall

MOST_PIXELS, MOST_BRANCHES = 100_000, 4000
TOO_DENSE = "The picture has too many marks to follow. Draw plain lines, with no shading or texture."
Pixel = tuple[int, int]  # (x, y)


def find_branches(mask: np.ndarray, depths: np.ndarray, flaw: float) -> list[list[Pixel]]:
    """The branches of a `mask`, whose pixels lie at these `depths` inside it, but for spurs shorter than a `flaw`.

    Branches that meet end in the same pixel. A ring ends where it begins, and a dot is one pixel. Raises `InvalidCall`
    if there are too many to follow quickly.
    """
    rows, columns = np.nonzero(skeletonize(mask))
    if len(rows) > MOST_PIXELS:
        raise InvalidCall(TOO_DENSE)
    links = _links(list(zip(columns.tolist(), rows.tolist(), strict=True)))
    branches = _walk(links)
    if len(branches) > MOST_BRANCHES:
        raise InvalidCall(TOO_DENSE)
    for branch in sorted(branches, key=len):
        root, *spur = branch if len(links[branch[-1]]) == 1 else branch[::-1]
        is_spur = spur and len(links[root]) > 2 and len(links[spur[-1]]) == 1
        if is_spur and (len(spur) < flaw or _is_bump(root, spur[-1], depths)):
            links[root].remove(spur[0])
            for pixel in spur:
                del links[pixel]
    return _walk(links)


def _is_bump(root: Pixel, tip: Pixel, depths: np.ndarray) -> bool:
    """Whether a branch reaches hardly further than the ink around its root does, as at a corner or a rough edge."""
    reach = np.hypot(*np.subtract(root, tip)) + depths[tip[::-1]]
    return bool(reach < 1.25 * depths[root[::-1]] + 0.8)


def _links(pixels: list[Pixel]) -> dict[Pixel, list[Pixel]]:
    """Each pixel's neighbours. A diagonal one counts only if no other leads to it, or each stair would be a loop."""
    links: dict[Pixel, list[Pixel]] = {pixel: [] for pixel in pixels}
    for x, y in pixels:
        for dx, dy in ((1, 0), (0, 1), (1, 1), (-1, 1)):
            other = x + dx, y + dy
            if other in links and not (dx and dy and ((x + dx, y) in links or (x, y + dy) in links)):
                links[x, y].append(other)
                links[other].append((x, y))
    return links


def _walk(links: dict[Pixel, list[Pixel]]) -> list[list[Pixel]]:
    unwalked = {pixel: list(others) for pixel, others in links.items()}
    branches = [[pixel] for pixel, others in links.items() if not others]
    for first in sorted(links, key=lambda pixel: len(links[pixel]) == 2):  # rings are what is left at the end
        while unwalked[first]:
            branch = [first]
            while len(branch) == 1 or (len(links[branch[-1]]) == 2 and branch[-1] != first):
                branch.append(unwalked[branch[-1]].pop())
                unwalked[branch[-1]].remove(branch[-2])
            branches.append(branch)
    return branches
