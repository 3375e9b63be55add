"""What runs in a worker. It is sent settings, builds from them once, and sends events back."""

import os
import threading
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from event_store import Batch, EventBuffer
from worldforge_host.api.suites import definition_of, load_suite
from worldforge_host.discovery.selection import Selection
from worldforge_host.evaluation.episodes import Episode, EpisodeRunner, Setting
from worldforge_host.evaluation.runner import describe_suite
from worldforge_host.model.errors import WorldForgeError
from worldforge_host.model.json_values import JSONDict, digest_json
from worldforge_host.model.version import __version__
from worldforge_host.recording.sources import first_change, identity_of
from worldforge_host.worlds.forge import WorldForge, machinery_of

# A worker with several threads runs several episodes at once, and those must share no provider.
_local = threading.local()


class Job(NamedTuple):
    """`key` tells one job from the next on workers that outlive them."""

    key: str
    directory: str
    suite: Selection
    providers: Sequence[Selection]
    timeout: float | None


class Assignment(NamedTuple):
    """What the run records, so that a worker with other software can refuse to take part."""

    run_id: str
    setting: Setting
    keeps_arrays: bool
    expected: JSONDict


class _Session:
    def __init__(self, job: Job) -> None:
        with suppress(OSError):  # Relative paths then work wherever the folder is shared.
            os.chdir(job.directory)
        self.key = job.key
        self.forge = WorldForge(timeout=job.timeout)
        roster, recorder = machinery_of(self.forge)
        self.redactor = recorder.journal.redactor
        self.suite = definition_of(load_suite(roster.catalog, job.suite))
        self.providers = [
            roster.describe(roster.get(name)) for name in roster.select(job.providers)
        ]
        suite = describe_suite(self.suite, recorder.journal)
        self.software = software_of({"suite": suite, "providers": self.providers})


def software_of(header: JSONDict) -> JSONDict:
    """Flatten what must be the same on every worker. Options are sent, so they are."""
    parts = {"suite": header["suite"], **{each["name"]: each for each in header["providers"]}}
    return {
        "host version": __version__,
        "scenarios": digest_json(header["suite"]["scenarios"]),
        **{
            f"{name} {key}": value
            for name, described in parts.items()
            for key, value in identity_of(described).items()
            if key != "options"
        },
    }


def describe_providers(job: Job) -> list[JSONDict]:
    return _session(job).providers


def run_episode(job: Job, assignment: Assignment, episode: Episode) -> Batch:
    session = _session(job)
    if change := first_change(assignment.expected, session.software):
        raise WorldForgeError(f"a worker differs from the rest of the run: {change}")
    events = EventBuffer(assignment.run_id, session.redactor, keeps_arrays=assignment.keeps_arrays)
    EpisodeRunner(session.forge, session.suite, assignment.setting).run(events, episode)
    return events.batch


def _session(job: Job) -> _Session:
    session: _Session | None = getattr(_local, "session", None)
    if session is None or session.key != job.key:
        session = _local.session = _Session(job)
    return session
