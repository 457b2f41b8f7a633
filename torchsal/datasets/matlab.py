"""The MATLAB files in which Toronto, OSIE and SOD publish their ground truth."""

from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw


def read_cells(path: Path) -> list[np.ndarray]:
    """The fixation maps in Toronto's file, whose variable has had two names."""
    variables = _read(path, variable_names=("white", "eyeData"))
    cells = variables.get("white", variables.get("eyeData"))
    if cells is None or cells.dtype != object:
        raise ValueError(f"{path} has no cell array named white or eyeData")
    return list(cells.flat)


def read_scanpaths(path: Path) -> dict[str, np.ndarray]:
    """The (N, 2) x and y of all viewers' fixations in OSIE's file, by the image's name."""

    def gathered(viewers: Any) -> np.ndarray:
        return np.hstack([np.vstack([v["fix_x"], v["fix_y"]]) for v in np.atleast_1d(viewers)]).T

    variables = _read(path, simplify_cells=True)
    try:
        entries = np.atleast_1d(variables["fixations"])
        return {entry["img"]: gathered(entry["subjects"]).astype(float) for entry in entries}
    except (LookupError, TypeError) as error:
        raise ValueError(
            f"{path} has no cell array named fixations, of img and subjects"
        ) from error


def read_boundaries(path: Path, least_confidence: float) -> np.ndarray:
    """One of SOD's files as a mask: its objects of this confidence, or else the most confident."""
    variables = _read(path, squeeze_me=True, struct_as_record=False)
    try:
        sessions = np.atleast_1d(variables["SES"])
        objects = [found for session in sessions for found in np.atleast_1d(session.obj)]
        least = min(least_confidence, max(found.MMC for found in objects))
        mask = np.zeros(sessions[0].ImSize, bool)
        for boundaries in (found.BND for found in objects if least <= found.MMC):
            mask |= _filled(boundaries if boundaries.dtype == object else [boundaries], mask.shape)
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise ValueError(f"{path} has no SES with objects of BND and MMC") from error
    return mask


def _filled(boundaries: Any, size: Any) -> np.ndarray:
    """Closed paths of (row, column) from 1, with all they enclose. A path in another is a hole."""
    inside, outlines = np.zeros(size, bool), Image.new("1", size[::-1])
    for boundary in filter(np.size, boundaries):
        path = (np.atleast_2d(boundary)[:, ::-1] - 1.0).ravel().tolist()
        part = Image.new("1", size[::-1])
        ImageDraw.Draw(part).polygon(path + path[:2], fill=1)
        ImageDraw.Draw(outlines).line(path + path[:2], fill=1)
        inside ^= np.asarray(part)
    return inside | np.asarray(outlines)


def _read(path: Path, **options: Any) -> dict[str, Any]:
    from scipy.io import loadmat

    try:
        return loadmat(path, **options)
    except Exception as error:  # SciPy raises many types on damaged data.
        raise ValueError(f"cannot read {path}: {error}") from error
