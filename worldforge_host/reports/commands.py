"""The `wf eval` commands that reports print, to run part of an evaluation again."""

import json
import shlex
from collections.abc import Iterator, Sequence

from event_store import HOST_PATH
from worldforge_host.log.headers import EvaluationHeader
from worldforge_host.log.origins import Origin

_FLAGS = {"act": "--policy", "rollout": "--model"}


def eval_command(header: EvaluationHeader, providers: Sequence[str], *flags: str) -> str:
    """Return the command that runs some of a run's providers in its suite, with these flags."""
    suite = _reference(header.suite)
    words = ["wf", "eval", "--suite", suite, *_options(suite.rpartition(":")[2], header.suite)]
    for provider in (one for one in header.providers if one.name in providers):
        alias = "" if provider.name == provider.plugin else f"{provider.name}="
        words += [_FLAGS.get(provider.given_as or "", "--provider"), alias + _reference(provider)]
        words += _options(provider.name, provider)
    words += ["--timeout", f"{header.timeout_seconds:g}"] if header.timeout_seconds else []
    words += ["--num-envs", str(header.num_envs)] if header.num_envs > 1 else []
    return shlex.join([*words, *flags])


def fresh_seeds_command(header: EvaluationHeader, providers: Sequence[str]) -> str:
    """Return the command that runs as many episodes again, on seeds that the run did not use."""
    if header.seeds:
        first = max(header.seeds) + 1
        flags = ["--seeds", f"{first}-{first + header.episodes - 1}"]
    else:
        flags = ["--seed", str(header.seed + 1), "--episodes", str(header.episodes)]
    flags += ["--metric", header.compared_metric] if header.compared_metric else []
    return eval_command(header, providers, *flags, *["--unpaired"] * header.unpaired)


def _reference(origin: Origin) -> str:
    """The log holds no paths of the machine, so those are left for the reader to fill in."""
    is_known = origin.target and origin.source_digest and HOST_PATH not in origin.target
    return origin.plugin or (origin.target if origin.target and is_known else "FILE.py:NAME")


def _options(owner: str, origin: Origin) -> Iterator[str]:
    for key, value in origin.options.items():
        text = value if isinstance(value, str) else json.dumps(value)
        yield from (
            "--option",
            f"{owner}.{key}={'VALUE' if key in origin.redacted_options else text}",
        )
