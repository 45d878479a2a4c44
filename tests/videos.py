"""Video files for tests."""

from fractions import Fraction

import av


def write_video(path, pictures, rate=10, codec="libx264", rotation=0, pixel_aspect=1, title=""):
    """`rotation` is the turn that a player must make, in degrees counter-clockwise."""
    with path.open("wb") as file, av.open(file, "w") as container:
        container.metadata["title"] = title
        stream = container.add_stream(codec, rate)
        stream.codec_context.width, stream.codec_context.height = pictures[0].size
        stream.codec_context.sample_aspect_ratio = Fraction(pixel_aspect)
        if rotation:
            stream.set_display_rotation(rotation)
        for picture in pictures:
            container.mux(stream.encode(av.VideoFrame.from_image(picture)))
        container.mux(stream.encode())
    return path
