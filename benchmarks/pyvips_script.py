"""What people write today: 320×320 thumbnails by libvips' attention. Usage: IN OUT."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

# An image on each core is quicker than libvips' own threads, since JPEGs decode serially.
os.environ["VIPS_CONCURRENCY"] = "1"

import pyvips

source, folder = map(Path, sys.argv[1:])
folder.mkdir(parents=True)
pyvips.cache_set_max(0)  # No file comes twice.


def thumbnail(path: Path) -> None:
    picture = pyvips.Image.thumbnail(str(path), 320, height=320, crop="attention")
    picture.jpegsave(str(folder / path.name), Q=85)


with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
    list(pool.map(thumbnail, sorted(source.glob("*.jpg"))))
