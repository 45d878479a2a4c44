"""Cutting a project that is one group, such as one video, into stretches that can be held out."""

from bisect import bisect
from collections.abc import Collection, Mapping, Sequence

STRETCHES = 10


def cuts_of(groups: Mapping[int, str], images: Collection[int]) -> dict[str, list[int]]:
    """The images that begin the later stretches, under the group's name. Empty for many groups."""
    names = {groups.get(image) for image in images}
    if len(names) != 1 or (name := names.pop()) is None:
        return {}
    ordered = sorted(images)
    return {name: [ordered[len(ordered) * n // STRETCHES] for n in range(1, STRETCHES)]}


def cut(groups: Mapping[int, str], cuts: Mapping[str, Sequence[int]]) -> dict[int, str]:
    """Each image's group, where each stretch counts as a group."""
    return {  # no group's own name has a line break
        image: f"{name}\n{bisect(cuts[name], image)}" if name in cuts else name
        for image, name in groups.items()
    }
