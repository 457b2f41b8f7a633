"""Small datasets on disk, in the layouts that are distributed."""

import numpy as np
from PIL import Image
from scipy.io import savemat

from tests.files import fill

SIZE = (48, 64)


def blob(seed=0):
    """A rectangle of true pixels."""
    top, left = np.random.default_rng(seed).integers(2, 22, 2)
    mask = np.zeros(SIZE, bool)
    mask[top : top + 20, left : left + 30] = True
    return mask


def save(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    (pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)).save(path, **options)
    return path


def object_set(root, stems="abc", image="images/{}.jpg", mask="masks/{}.png"):
    """The mask of the n-th stem is `blob(n)`."""
    fill(root, *map(image.format, stems))
    for seed, stem in enumerate(stems):
        save(root / mask.format(stem), blob(seed).astype(np.uint8) * 255)
    return root


def points(seed, count=12):
    fixations = np.zeros(SIZE, np.uint8)
    fixations.flat[np.random.default_rng(seed).choice(fixations.size, count, replace=False)] = 1
    return fixations


def toronto(root, fixations, variable="white"):
    folder = root / "eyetrackingdata/fixdens"
    fill(folder / "Original Image Set", *(f"{n + 1}.jpg" for n in range(len(fixations))))
    cells = np.empty((1, len(fixations)), object)
    for index, plane in enumerate(fixations):
        cells[0, index] = plane
    savemat(folder / "origfixdata.mat", {variable: cells})
    return root


def study(root, table, names=("a.jpg", "b.jpg")):
    """Images, and their fixations.csv from text or bytes."""
    fill(root / "images", *names)
    (root / "fixations.csv").write_bytes(table.encode() if isinstance(table, str) else table)
    return root


def osie(root, scanpaths):
    """One image, with a list of (x, y) for each viewer."""
    fill(root / "data/stimuli", "1001.jpg")
    viewers = np.empty((len(scanpaths), 1), object)
    for index, scanpath in enumerate(scanpaths):
        x, y = np.array(scanpath, float).reshape(-1, 2).T
        viewers[index, 0] = {"fix_x": x, "fix_y": y}
    entries = np.array([[{"img": "1001.jpg", "subjects": viewers}]])
    (root / "data/eye").mkdir()
    savemat(root / "data/eye/fixations.mat", {"fixations": entries})
    return root
