"""What people write today: OpenCV's fine-grained saliency for a folder. Usage: IN OUT."""

import sys
from pathlib import Path

import cv2

source, folder = map(Path, sys.argv[1:])
folder.mkdir(parents=True)
detector = cv2.saliency.StaticSaliencyFineGrained_create()
for path in sorted(source.glob("*.jpg")):
    _, saliency = detector.computeSaliency(cv2.imread(str(path)))
    cv2.imwrite(str(folder / f"{path.stem}.png"), (saliency * 255).astype("uint8"))
