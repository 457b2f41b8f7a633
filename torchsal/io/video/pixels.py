"""Between a video's YUV frames and the tensors that detectors and drawings use."""

import functools

import numpy as np
import torch
from av import VideoFrame
from av.video.reformatter import ColorPrimaries, ColorRange, Colorspace, ColorTrc, VideoReformatter
from torch import Tensor

from torchsal.ops.maps import to_bytes

#: A frame's attributes that say what its numbers mean, with those of ordinary HD video.
BT709: dict[str, int] = {
    "colorspace": Colorspace.ITU709,
    "color_range": ColorRange.MPEG,
    "color_primaries": ColorPrimaries.BT709,
    "color_trc": ColorTrc.BT709,
}

_HDR = (ColorTrc.ARIB_STD_B67, ColorTrc.SMPTE2084)
_WHITE = 203  # cd/m² of white paper in HDR, by ITU-R BT.2408
_FROM_BT2020 = (1.6605, -0.5876, -0.0728), (-0.1246, 1.1329, -0.0083), (-0.0182, -0.1006, 1.1187)


class Converter:
    """For frames like `first`, in one thread. HDR becomes what an ordinary screen would show."""

    def __init__(self, first: VideoFrame) -> None:
        self._size, self._is_hdr = (first.height, first.width), first.color_trc in _HDR
        self._tags = BT709 if self._is_hdr else tags(first)
        self._to_rgb, self._to_yuv = VideoReformatter().reformat, VideoReformatter().reformat

    def image(self, frame: VideoFrame, size: tuple[int, int]) -> Tensor:
        """`(3, *size)` uint8 RGB."""
        layout = "gbrp10le" if self._is_hdr else "gbrp"
        rgb = self._to_rgb(frame, size[1], size[0], layout, threads=1)
        green, blue, red = planes(rgb)
        levels = np.stack([red, green, blue])
        return _tone_mapped(levels, frame.color_trc) if self._is_hdr else torch.from_numpy(levels)

    def frame(self, image: np.ndarray) -> VideoFrame:
        """The way back, to the first frame's size in 8 bits."""
        red, green, blue = image
        rgb = _frame([green, blue, red], "gbrp", self._tags)
        return self._to_yuv(rgb, *self._size[::-1], "yuv420p", threads=1)

    def ordinary(self, frame: VideoFrame) -> VideoFrame:
        """In 8 bits, and not HDR."""
        if self._is_hdr:
            return self.frame(self.image(frame, self._size).numpy())
        return self._to_yuv(frame, format="yuv420p", threads=1)


def blended(under: VideoFrame, over: VideoFrame, opacity: float) -> VideoFrame:
    """Of two 8-bit frames, in the memory of `over`. A blend is linear, so it needs no RGB."""
    weight = round(128 * opacity)
    for low, high in zip(planes(under), planes(over), strict=True):
        step = np.subtract(high, low, dtype=np.int16)
        step *= weight
        step += 64
        step >>= 7
        np.add(low, step.astype(np.uint8), out=high)  # A negative step wraps round, and back.
    return over


def cropped(frame: VideoFrame, top: int, left: int, size: tuple[int, int]) -> VideoFrame:
    """A window of even size. It may start at an odd pixel, or a slow pan would move in jerks."""
    luma, *chromas = planes(frame)

    def window(plane: np.ndarray, top: int, left: int, step: int) -> np.ndarray:
        return plane[top // step :, left // step :][: size[0] // step, : size[1] // step]

    def between(plane: np.ndarray) -> np.ndarray:
        before, after = window(plane, top, left, 2), window(plane, top + 1, left + 1, 2)
        return (before.astype(np.uint16) + after + 1) >> 1

    parts = [window(luma, top, left, 1), *map(between, chromas)]
    return _frame(parts, frame.format.name, tags(frame))


def tags(frame: VideoFrame) -> dict[str, int]:
    return {name: getattr(frame, name) for name in BT709}


def planes(frame: VideoFrame) -> list[np.ndarray]:
    """Views of a planar frame's memory."""
    return [torch.from_dlpack(plane).numpy() for plane in frame.planes]


def _frame(parts: list[np.ndarray], layout: str, tags: dict[str, int]) -> VideoFrame:
    height, width = parts[0].shape
    frame = VideoFrame(width, height, layout)
    for plane, part in zip(planes(frame), parts, strict=True):
        plane[:] = part
    for name, value in tags.items():
        setattr(frame, name, value)
    return frame


def _tone_mapped(levels: np.ndarray, transfer: int) -> Tensor:
    """FFmpeg can do this too, after five seconds of filling its tables."""
    light = torch.from_numpy(_light(transfer).take(levels, mode="clip"))
    shown = torch.tensor(_FROM_BT2020) @ light.flatten(1)
    return to_bytes(shown.clamp_(1e-9, 1).log_().div_(2.4).exp_()).view(levels.shape)


@functools.cache
def _light(transfer: int) -> np.ndarray:
    """The linear light of each 10-bit level by ITU-R BT.2100, with highlights bent to below 1."""
    signal = np.linspace(0, 1, 1024)
    if transfer == ColorTrc.SMPTE2084:
        root = signal ** (1 / 78.84375)
        nits = 1e4 * ((root - 0.8359375).clip(0) / (18.8515625 - 18.6875 * root)) ** (1 / 0.159302)
    else:
        bright = (np.exp((signal - 0.559911) / 0.178833) + 0.284669) / 12
        nits = 1e3 * np.where(signal <= 0.5, signal**2 / 3, bright) ** 1.2
    return (nits / np.hypot(nits, _WHITE)).astype(np.float32)
