"""What the guided filter's ops and their kernels share."""

from typing import NamedTuple


class Tone(NamedTuple):
    """A curve that is 0 up to `clear`, rises to `opaque` at `solid`, and slowly to 1 at `full`."""

    clear: float
    solid: float
    full: float
    opaque: float

    @property
    def curve(self) -> tuple[float, float, float, float]:
        """The place and the height of its knee, and the slopes below and above that."""
        clear, solid, full, opaque = self
        return solid, opaque, opaque / (solid - clear), (1 - opaque) / (full - solid)
