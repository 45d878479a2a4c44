"""Reading a video file's frames, the way a player shows them."""

import math
from collections.abc import Generator, Iterator
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from PIL import Image

from askbox.core.errors import AskboxError

if TYPE_CHECKING:
    from av import VideoFrame

VIDEO_SUFFIXES = frozenset(
    {".3gp", ".avi", ".m2ts", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".mts", ".webm"}
    | {".flv", ".wmv"}
)
# FFmpeg also knows playlists, which would have it open whatever files and addresses they name.
CONTAINERS = "asf,avi,flv,matroska,mov,mpeg,mpegts,mpegvideo"
MAX_FRAME_PIXELS = 40_000_000  # enough for 8K. A video may be of any length.
CLOCK_ROUNDING = 0.001  # seconds: Matroska stores times in whole milliseconds


class UnreadableVideo(AskboxError):
    """One video cannot be decoded. The message gives the cause, and leaves out the file's name."""


def is_video(path: Path) -> bool:
    """Whether the file is named like a video. It is not opened."""
    return path.suffix.lower() in VIDEO_SUFFIXES


def frames(path: Path, per_second: float | None = None) -> Iterator[tuple[float, Image.Image]]:
    """Upright RGB frames, each with its seconds from the first frame, decoded one at a time.

    With `per_second`, it yields the first frame of each 1 / per_second seconds; without, every
    frame. Raises UnreadableVideo, which may come after some frames if the file is damaged there.
    """
    if per_second is not None and not 0 < per_second < math.inf:
        raise AskboxError(f"The frames per second must be a number above 0, not {per_second:g}.")
    try:
        import av
    except ModuleNotFoundError:
        raise AskboxError("Reading videos needs PyAV. Run `pip install av`.") from None

    last_period = None
    try:
        with path.open("rb") as file, closing(_decoded(file)) as decoded:
            for seconds, frame, pixel_aspect in decoded:
                period = per_second and math.floor((seconds + CLOCK_ROUNDING) * per_second)
                if period is None or period != last_period:
                    yield seconds, _as_shown(frame, pixel_aspect)
                last_period = period
    except av.FFmpegError as error:
        raise UnreadableVideo(f"not a video, or a damaged one ({error.strerror})") from error
    except OSError as error:
        raise UnreadableVideo(error.strerror) from error


def _decoded(file: BinaryIO) -> Generator[tuple[float, VideoFrame, float]]:
    """Every frame as it is stored, with its time and the width of a pixel over its height."""
    import av

    if not file.read(1):
        raise UnreadableVideo("the file is empty")
    file.seek(0)
    options = {"format_whitelist": CONTAINERS, "protocol_whitelist": "none"}
    with av.open(file, "r", container_options=options) as container:
        stream = container.streams.best("video")
        if not isinstance(stream, av.VideoStream) or stream.codec_context is None:
            raise UnreadableVideo("it has no picture in a known codec")
        _check_size(stream.codec_context.width, stream.codec_context.height)
        stream.codec_context.options = {"max_pixels": str(MAX_FRAME_PIXELS)}
        step = 1 / float(stream.guessed_rate or 25)
        seconds, start = -step, None
        for frame in container.decode(stream):
            # An AVI file's presentation times are FFmpeg's guesses, and may be out of order.
            ticks = frame.dts if container.format.name == "avi" else frame.pts
            time = None if ticks is None else float(ticks * (stream.time_base or 0))
            if start is None:
                start = time or 0
            # The clock may be missing, or start again where two recordings were joined.
            stated = -math.inf if time is None else time - start
            seconds = stated if stated > seconds else seconds + step
            yield seconds, frame, float(stream.sample_aspect_ratio or 1)
        if start is None:
            raise UnreadableVideo("it has no frames")


def _check_size(width: int, height: int) -> None:
    if width * height > MAX_FRAME_PIXELS:
        raise UnreadableVideo(f"its frames are larger than {MAX_FRAME_PIXELS:,} pixels")


def _as_shown(frame: VideoFrame, pixel_aspect: float) -> Image.Image:
    """With square pixels, and turned as the camera noted."""
    width = max(round(frame.width * pixel_aspect), 1)
    _check_size(width, frame.height)
    picture = Image.fromarray(frame.to_ndarray(format="rgb24"))
    if width != frame.width:
        picture = picture.resize((width, frame.height), Image.Resampling.BICUBIC)
    return picture.rotate(frame.rotation, expand=True) if frame.rotation else picture
