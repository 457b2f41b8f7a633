"""The rule that names an image's output."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path


def possible_names(image: Path, suffix: str) -> tuple[Path, Path]:
    """The two names that an image's output can have: `a/x.jpg.png` and `a/x.png`."""
    return image.with_name(image.name + suffix), image.with_suffix(suffix)


def output_names(images: Sequence[Path], suffix: str = ".png") -> list[Path]:
    """Give each of some distinct relative paths its own output: `a/x.jpg` becomes `a/x.png`.

    An image keeps its extension (`a/x.jpg.png`) where its stem is the stem or the whole name of
    another in its folder. Case is ignored, as some file systems ignore it.

    Example:
        >>> [str(name) for name in output_names([Path("x.jpg"), Path("x.bmp"), Path("y.jpg")])]
        ['x.jpg.png', 'x.bmp.png', 'y.png']
    """
    images = list(map(Path, images))
    stems = [str(image.with_suffix("")).casefold() for image in images]
    taken = Counter(stems + [str(image).casefold() for image in images])
    names = (possible_names(image, suffix) for image in images)
    return [
        long if taken[stem] > 1 else short for stem, (long, short) in zip(stems, names, strict=True)
    ]
