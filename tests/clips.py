"""Video files for the tests, and what a player finds in them."""

from fractions import Fraction

import av
import numpy as np

from tests.files import picture

BEEP = 0.25  # seconds into each sound track


def scene(count=8, height=48, width=64):
    """(T, H, W, 3): a photograph that drifts."""
    pixels = np.asarray(picture("coffee", height, width))
    return np.stack([np.roll(pixels, step, 1) for step in range(count)])


def save_clip(
    path,
    frames=None,
    times=None,
    codec="libx264",
    layout="yuv420p",
    sounds=(),
    channels="mono",
    turn=None,
    options=None,
    **attributes,
):
    """Times are in milliseconds. A sound is a codec and a start; a turn, degrees and a mirror."""
    frames = scene() if frames is None else frames
    times = range(0, 40 * len(frames), 40) if times is None else times
    with av.open(path, "w", options=options) as file:
        file.metadata.update(title="A walk", location="+48.8577+002.2950/")
        tracks = [file.add_stream(name, 48000, layout=channels) for name, _ in sounds]
        for track in tracks:
            track.metadata["language"] = "fra"
        if len(frames):
            stream = file.add_stream(codec, 25, {"crf": "4", "g": "4"})
            stream.cctx.height, stream.cctx.width = frames[0].shape[:2]
            stream.cctx.pix_fmt, stream.cctx.time_base = layout, Fraction(1, 1000)
            for name, value in attributes.items():
                setattr(stream.cctx, name, value)
            if turn:
                stream.set_display_rotation(*turn)
        for track, (_, start) in zip(tracks, sounds, strict=True):
            clock = np.arange(24000) / 48000
            wave = np.sin(6000 * clock) * (clock >= BEEP) / 2
            samples = av.AudioFrame.from_ndarray(wave[None].astype("f4"), "flt", "mono")
            samples.rate, samples.time_base, samples.pts = 48000, Fraction(1, 48000), 48 * start
            file.mux([*track.encode(samples), *track.drain()])
        for time, pixels in zip(times, frames, strict=True):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels)).reformat(
                format=layout,
                dst_colorspace=attributes.get("colorspace"),
                dst_color_range=attributes.get("color_range"),
            )
            frame.pts, frame.time_base = time, Fraction(1, 1000)
            file.mux(stream.encode(frame))
        if len(frames):
            file.mux(stream.drain())
    return path


def decoded(path):
    with av.open(path) as file:
        return list(file.decode(video=0))


def rgb(frames):
    return np.stack([frame.to_ndarray(format="rgb24") for frame in frames]).astype(int)


def beep_time(path, track):
    with av.open(path) as file:
        floats = av.AudioResampler("flt", "mono")
        for samples in (x for each in file.decode(audio=track) for x in floats.resample(each)):
            if (loud := np.flatnonzero(np.abs(samples.to_ndarray()) > 0.2)).size:
                return samples.time + loud[0] / samples.rate
    return None
