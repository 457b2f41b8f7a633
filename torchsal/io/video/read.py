"""A video file's frames, as a player shows them."""

import contextlib
import re
import struct
from collections.abc import Iterator
from fractions import Fraction
from itertools import chain, dropwhile
from pathlib import Path

import av
from av import Packet, VideoFrame
from av.container import InputContainer
from av.filter import Graph
from av.stream import Disposition
from av.video.reformatter import ColorRange, Colorspace, VideoReformatter

_STILLS = ("image2", "_pipe", "tty")  # how the names of these formats end
# Matroska's reader says so in its log alone. The second is a download that has zeros for its end.
_CUT_SHORT = re.compile("File ended prematurely|0x00 at pos .* invalid as first byte")
_TRANSPORT_PACKETS = 188, 192, 204  # bytes
_USUAL_RATE = 30

_Filter = tuple[str, str | None]  # one of FFmpeg's, and its arguments


class VideoError(OSError):
    """A file that has no video to read, or not all of it."""


class Video:
    """A file that has been checked to its end. Its frames may be read any number of times.

    They are upright and progressive, in YUV 4:2:0 of 8 or 10 bits, and have even sides.

    Raises:
        VideoError: The file is no video, has no picture, or is truncated.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        with _logged_errors() as log, self.open() as container:
            stream = self._picture(container)
            #: About how many frames there are.
            self.length = self._count(container, stream)
            if any(_CUT_SHORT.search(message) for *_, message in log):
                raise self._error("it is truncated")
            self.time_base = _fraction(stream.time_base)
            # A browser's recording states no rate, and FFmpeg then guesses that of its clock.
            rate = _fraction(stream.guessed_rate or 0)
            self.rate = rate if 0 < rate < 1000 else Fraction(_USUAL_RATE)
            # A broadcast's clock starts anywhere. Other files mean the time at which they start.
            is_broadcast = container.format.flags & av.format.Flags.ts_discont.value
            self._origin = Fraction(is_broadcast and (container.start_time or 0), av.time_base)
            self._is_avi = container.format.name == "avi"  # It has times for decoding alone.
            self._index = container.streams.video.index(stream)
            #: What no output will have.
            self.left_out = ["subtitles"] * bool(container.streams.subtitles) + [
                f"sound track {number}, whose codec is unknown"
                for number, track in enumerate(container.streams.audio, 1)
                if not track.cctx
            ]
            #: The width of a pixel over its height.
            self.pixel_aspect = _fraction(stream.sample_aspect_ratio or 1)
            margins = stream.cctx.coded_side_data.get("frame_cropping", bytes(16))
        if (stored := next(self._decoded(), None)) is None:
            raise self._error("it has no picture that can be decoded")
        is_deep = max(component.bits for component in stored.format.components) > 8
        self._layout = stored.width, stored.height, "yuv420p10le" if is_deep else "yuv420p"
        self._filters = _upright(stored, struct.unpack("<4I", margins))
        if any(name == "transpose" for name, _ in self._filters):
            self.pixel_aspect = 1 / self.pixel_aspect
        if min(stored.width, stored.height) < 2:
            raise self._error("its picture is less than two pixels across")
        #: The first frame, whose size, format and colour space all the others have.
        self.first = next(self.frames())
        self.size = self.first.height, self.first.width

    @contextlib.contextmanager
    def open(self) -> Iterator[InputContainer]:
        try:
            # A playlist could otherwise name addresses on the network.
            container = av.open(self.path, "r", options={"protocol_whitelist": "file"})
        except av.FFmpegError as error:
            raise self._error("it is not a video, or is truncated") from error
        with container:
            try:
                yield container
            except (av.InvalidDataError, av.EOFError, av.BlockingIOError) as error:
                raise self._error("it is damaged") from error

    def frames(self) -> Iterator[VideoFrame]:
        """Each with a later `pts` than the last, in `time_base`."""
        return _filtered(self._alike(self._timed(self._decoded())), self._filters)

    def sound(self, index: int) -> Iterator[Packet]:
        """The packets of the stream with this index, on the frames' clock, and an empty one."""
        with self.open() as container:
            for packet in container.demux(container.streams[index]):
                if packet.pts is not None:
                    packet.pts = packet.dts = packet.pts - round(self._origin / packet.time_base)
                yield packet

    def _picture(self, container: InputContainer) -> av.VideoStream:
        if container.format.name.endswith(_STILLS):
            raise self._error("it is not a video; for a still picture, use `torchsal run`")
        covers = Disposition.attached_pic | Disposition.timed_thumbnails
        streams = [x for x in container.streams.video if x.cctx and not x.disposition & covers]
        if not streams:
            raise self._error("it has no picture")
        return best if (best := container.streams.best("video")) in streams else streams[0]

    def _count(self, container: InputContainer, stream: av.VideoStream) -> int:
        count, is_cut = 0, False
        for packet in container.demux():
            if packet.size:
                count += packet.stream is stream and not packet.is_discard
                is_cut = packet.is_corrupt
        size, entries = (
            self.path.stat().st_size,
            (x for each in container.streams for x in each.index_entries),
        )
        is_cut |= container.format.name == "mpegts" and all(size % x for x in _TRANSPORT_PACKETS)
        if is_cut or any(entry.pos + entry.size > size for entry in entries):
            raise self._error("it is truncated")
        return count

    def _decoded(self) -> Iterator[VideoFrame]:
        with self.open() as container:
            stream = container.streams.video[self._index]
            stream.cctx.thread_type = "AUTO"
            # A recording may begin between two key frames.
            for packet in dropwhile(
                lambda x: x.size and not x.is_keyframe, container.demux(stream)
            ):
                yield from packet.decode()

    def _timed(self, frames: Iterator[VideoFrame]) -> Iterator[VideoFrame]:
        """Recorders repeat times, and a bare stream has none."""
        origin, period = (round(x / self.time_base) for x in (self._origin, 1 / self.rate))
        last = None
        for frame in frames:
            stated = frame.dts if self._is_avi else frame.best_effort_timestamp
            guessed = 0 if last is None else last + period
            time = guessed if stated is None else stated - origin
            if last is not None and (last - time) * self.time_base > 1:
                raise self._error(f"its clock jumps back at {float(last * self.time_base):.1f} s")
            frame.pts = last = time if last is None else max(last + 1, time)
            frame.duration, frame.time_base = frame.duration or period, self.time_base
            yield frame

    def _alike(self, frames: Iterator[VideoFrame]) -> Iterator[VideoFrame]:
        """A call or a captured window changes its size as it goes."""
        convert = VideoReformatter().reformat
        for frame in frames:
            is_rgb = frame.format.is_rgb or frame.format.has_palette
            matrix, span = (Colorspace.ITU709, ColorRange.MPEG) if is_rgb else (None, None)
            yield convert(frame, *self._layout, dst_colorspace=matrix, dst_color_range=span)

    def _error(self, reason: str) -> VideoError:
        return VideoError(f"cannot read {self.path}: {reason}")


def _fraction(value: av.AVRational | int) -> Fraction:
    return Fraction(value.numerator, value.denominator)


def _upright(frame: VideoFrame, margins: tuple[int, ...]) -> list[_Filter]:
    """The filters that do what the file asks of a player, and leave even sides."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    a, b, _, c, d, *_ = struct.unpack("=9i", bytes(matrix)) if matrix else (1, 0, 0, 0, 1)
    is_turned = abs(b) > abs(a)
    top, bottom, left, right = margins
    steps = {
        ("bwdif", "send_frame:deint=interlaced"): frame.interlaced_frame,
        ("settb", str(frame.time_base)): frame.interlaced_frame,  # bwdif counts in fields.
        # In 4:2:0, this rounds down to even numbers.
        ("crop", f"iw-{left + right}:ih-{top + bottom}:{left}:{top}"): True,
        ("transpose", "cclock_flip"): is_turned,
        ("hflip", None): (c if is_turned else a) < 0,
        ("vflip", None): (b if is_turned else d) < 0,
    }
    return [step for step, is_needed in steps.items() if is_needed]


def _filtered(frames: Iterator[VideoFrame], filters: list[_Filter]) -> Iterator[VideoFrame]:
    first, graph = next(frames), Graph()
    graph.threads = 1
    nodes = (graph.add(*each) for each in [*filters, ("buffersink", None)])
    graph.link_nodes(graph.add_buffer(first), *nodes).configure()
    for frame in chain([first], frames, [None]):
        graph.vpush(frame)
        with contextlib.suppress(av.BlockingIOError, av.EOFError):
            while True:
                yield graph.vpull()


@contextlib.contextmanager
def _logged_errors() -> Iterator[list[tuple[int, str, str]]]:
    level, skips = av.logging.get_level(), av.logging.get_skip_repeated()
    av.logging.set_level(av.logging.ERROR)
    av.logging.set_skip_repeated(False)
    try:
        with av.logging.Capture() as log:
            yield log
    finally:
        av.logging.set_level(level)
        av.logging.set_skip_repeated(skips)
