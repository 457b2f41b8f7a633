"""The rule that names an image's output, for writing it and for finding it again."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path


def output_names(images: Sequence[Path]) -> list[Path]:
    """Give each of some distinct relative paths its own PNG: ``a/x.jpg`` becomes ``a/x.png``.

    An image keeps its extension (``a/x.jpg.png``) where its stem is the stem or the whole name of
    another in its folder. Case is ignored, as some file systems ignore it.
    """
    stems = [str(image.with_suffix("")).casefold() for image in images]
    taken = Counter(stems + [str(image).casefold() for image in images])
    return [
        _long_name(image) if taken[stem] > 1 else image.with_suffix(".png")
        for image, stem in zip(images, stems, strict=True)
    ]


def find_output(folder: Path, image: Path) -> Path | None:
    """The file in ``folder`` that `output_names` gave the relative path ``image``, if there is one."""
    candidates = (folder / _long_name(image), folder / image.with_suffix(".png"))
    return next((path for path in candidates if path.is_file()), None)


def _long_name(image: Path) -> Path:
    return image.with_name(image.name + ".png")
