"""The `wf` commands that pages offer. Each names the workspace, so that it finds the same log."""

import shlex

from worldforge_host import reading
from worldforge_viewer import values
from worldforge_viewer.timeline import Timeline

_REDACTIONS = ("[redacted]", "[host-local-path]")


def command(log: reading.Log, *words: object) -> str:
    return shlex.join(["wf", *map(str, words), "--workspace", str(log.path.parent.absolute())])


def filming(log: reading.Log, run: reading.Run, timeline: Timeline) -> tuple[str, str] | None:
    """Say how to get frames of an episode that has none, with a command if there is one."""
    episode, video = timeline.episode, timeline.video or {}
    if "problem" in video:
        return f"The run could make no video: {video['problem']}", ""
    is_played_back = bool(timeline.attached)
    if video or timeline.cameras or is_played_back or not (timeline.steps and timeline.calls):
        return None
    if episode.state == "unfinished":
        return None
    response = timeline.deciding_call(timeline.call_steps[0])[1].response
    if all(values.is_stored(part) for _, part in values.leaves(response)):
        flags = "--provider", episode.provider, "--scenario", episode.scenario
        output = "--episode", episode.number, "--output", "episode.mp4"
        advice = "No frames were stored. This renders them from the log:"
        return advice, command(log, "render", episode.run_id, *flags, *output)
    advice = "No frames were stored, and the log has too little to render them. Evaluate again"
    words = _without_workspace(run.command[1:])
    if words[:1] != ["eval"] or any(mark in word for word in words for mark in _REDACTIONS):
        return f"{advice} with --video all.", ""
    return f"{advice} with a video:", command(log, *words, "--video", "all")


def _without_workspace(words: list[str]) -> list[str]:
    return [
        word
        for before, word in zip(["", *words], words, strict=False)
        if "--workspace" not in (before, word.partition("=")[0])
    ]
