"""New frames in a file, with the timing and the sound of the video that they are made from."""

import heapq
import math
import os
from collections.abc import Iterator
from fractions import Fraction
from itertools import chain, groupby
from operator import attrgetter
from typing import IO, NamedTuple, cast

import av
from av import AudioStream, Packet, VideoFrame, VideoStream
from av.container import OutputContainer

from torchsal.io.video.pixels import tags
from torchsal.io.video.read import Video


class _Container(NamedTuple):
    name: str
    encoders: tuple[str, str]  # for 8 bits and for 10
    sounds: tuple[str, ...]  # the codecs that players expect in it
    sound_encoder: str  # for any other

    @property
    def is_matroska(self) -> bool:
        return self.name in ("matroska", "webm")


_MPEG = "libx264", "libx265"
_APPLE = "aac", "ac3", "alac", "eac3"
_PCM = "pcm_s16be", "pcm_s16le", "pcm_s24be", "pcm_s24le"
CONTAINERS = {
    ".mp4": _Container("mp4", _MPEG, _APPLE, "aac"),
    ".mov": _Container("mov", _MPEG, (*_APPLE, *_PCM), "aac"),
    ".mkv": _Container(
        "matroska", _MPEG, (*_APPLE, *_PCM, "dts", "flac", "mp3", "opus", "vorbis"), "aac"
    ),
    ".webm": _Container("webm", ("libvpx-vp9", "libsvtav1"), ("opus", "vorbis"), "libopus"),
}
_SETTINGS = {
    "libx264": {"preset": "superfast", "crf": "22"},
    "libx265": {"preset": "ultrafast", "crf": "20", "x265-params": "log-level=none"},
    "libvpx-vp9": {"deadline": "realtime", "cpu-used": "8", "row-mt": "1", "crf": "28", "b": "0"},
    "libsvtav1": {"preset": "11", "crf": "28"},
}
# Maps and overlays are only looked at. This takes 60% of the time, for a sixth more bytes.
_DRAFT = {"libx264": {"preset": "ultrafast", "x264-params": "deblock=1:scenecut=40"}}
_CREDITS = "title", "artist", "copyright", "language"  # and no other tag: some give the location
# By the number of channels; AAC and Opus both take these.
_LAYOUTS = "mono", "stereo", "3.0", "quad", "5.0", "5.1", "6.1", "7.1"
_SMALLEST_HEVC = 16
_TICK = Fraction(1, 1000)  # of the coarsest clock, which is Matroska's
_SAMPLE_RATE, _BITS_A_CHANNEL = 48000, 80000


def write_video(
    file: IO[bytes], suffix: str, video: Video, frames: Iterator[VideoFrame], is_draft: bool = False
) -> None:
    """Encode frames that have the times of the video's own, and copy its sound beside them."""
    kind, first = CONTAINERS[suffix], next(frames)
    with video.open() as source, av.open(file, "w", kind.name) as output:
        output.metadata.update(_credits(source.metadata))
        picture = _add_picture(output, kind, video, first, is_draft)
        tracks = {x.index: _add_track(output, kind, x) for x in source.streams.audio if x.cctx}
        output.start_encoding()
        pictures = _encoded(picture, chain([first], frames))
        sounds = (_advancing(_sound(video, *track)) for track in tracks.items())
        for packet in heapq.merge(pictures, *sounds, key=lambda x: (x.dts or 0) * x.time_base):
            output.mux(packet)


def _add_picture(
    output: OutputContainer, kind: _Container, video: Video, first: VideoFrame, is_draft: bool
) -> VideoStream:
    is_deep = first.format.components[0].bits > 8
    encoder = kind.encoders[is_deep]
    if encoder == "libx265" and min(first.width, first.height) < _SMALLEST_HEVC:
        encoder = "libx264"
    os.environ.setdefault("SVT_LOG", "1")  # Errors only: this encoder has no option for that.
    settings = _SETTINGS[encoder] | (_DRAFT.get(encoder, {}) if is_draft else {})
    stream = cast(VideoStream, output.add_stream(encoder, video.rate, settings))
    codec = stream.cctx
    codec.width, codec.height, codec.pix_fmt = first.width, first.height, first.format.name
    stream.time_base = codec.time_base = video.time_base
    codec.sample_aspect_ratio = video.pixel_aspect
    codec.thread_type = "AUTO"
    codec.max_b_frames = 0  # With them, an MP4 of varying rate gets a wrong length.
    for name, value in tags(first).items():
        setattr(codec, name, value)
    if encoder == "libx265" and not kind.is_matroska:
        codec.codec_tag = "hvc1"  # Apple's players take no other.
    return stream


def _encoded(stream: VideoStream, frames: Iterator[VideoFrame]) -> Iterator[Packet]:
    durations = {}  # Not every encoder passes them on, and the last one is the video's end.
    for frame in chain(frames, [None]):
        if frame is not None:
            durations[frame.pts] = frame.duration
        for packet in stream.encode(frame):
            packet.duration = durations.pop(packet.pts, 0)
            yield packet


def _add_track(output: OutputContainer, kind: _Container, source: AudioStream) -> AudioStream:
    # A trimmed MP4 still has the sound from before its start, which only its own kind can hide.
    is_trimmed = source.cctx.initial_padding > source.cctx.sample_rate / 10
    if source.cctx.codec.canonical_name in kind.sounds and not (is_trimmed and kind.is_matroska):
        track = output.add_stream_from_template(source)
    else:
        track = cast(AudioStream, output.add_stream(kind.sound_encoder, _SAMPLE_RATE))
        track.cctx.layout = _LAYOUTS[min(source.cctx.channels, len(_LAYOUTS)) - 1]
        track.cctx.bit_rate = track.cctx.channels * _BITS_A_CHANNEL
    track.metadata.update(_credits(source.metadata))
    track.disposition = source.disposition
    return track


def _sound(video: Video, index: int, track: AudioStream) -> Iterator[Packet]:
    codec, packets = track.cctx, video.sound(index)
    if not codec.is_encoder:
        for packet in packets:
            packet.stream = track
            yield packet
        return
    decoded = (samples for packet in packets for samples in packet.decode())
    # A broadcast goes from stereo to surround sound and back.
    for _, alike in groupby(decoded, lambda x: (x.format.name, x.layout.name, x.rate)):
        resample = av.AudioResampler(codec.format, codec.layout, codec.sample_rate).resample
        for samples in chain.from_iterable(map(resample, chain(alike, [None]))):
            yield from track.encode(samples)
    yield from track.drain()


def _advancing(packets: Iterator[Packet]) -> Iterator[Packet]:
    """Where recordings were joined, their sound overlaps, which no container takes."""
    last = None
    for packet in filter(attrgetter("size"), packets):
        if last is not None and (packet.dts is None or packet.dts <= last):
            packet.pts = packet.dts = last + math.ceil(_TICK / packet.time_base)
        last = packet.dts
        yield packet


def _credits(metadata: dict[str, str]) -> dict[str, str]:
    return {key: value for key, value in metadata.items() if key.lower() in _CREDITS}
