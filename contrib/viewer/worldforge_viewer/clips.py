"""Which step each frame of an episode's clip shows."""

from worldforge_host import JSONDict


def steps_of_frames(clip: JSONDict, *, has_ended: bool) -> list[tuple[int, int]]:
    """Return the earliest and the latest step that each frame can be of.

    A clip has every so many steps, and the last one of an episode that ended. The log does not say
    how many, so this tries each stride against the number of frames. Mostly only one fits.
    """
    mp4, last = clip["mp4"], clip["steps"]
    count_at = mp4.rfind(b"stsz") + 12  # MP4's table of sample sizes begins with their count.
    count = int.from_bytes(mp4[count_at : count_at + 4])
    fitting = [
        [min(frame * stride, last) for frame in range(count)]
        for stride in range(1, last + 2)
        if (-(-last // stride) if has_ended else last // stride) == count - 1
    ]
    return list(zip(fitting[0], fitting[-1], strict=True)) if fitting else []
