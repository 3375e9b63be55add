"""The shape of logged events in lines of text, and where it breaks an earlier one.

An event is a line with its kind and labels, after a count if the same one repeats. Then each object
in its payload has an indented line, with its keys and their types.
"""

import json
from itertools import groupby, zip_longest

LABELS = ("provider", "operation", "scenario", "episode", "phase")
_TYPES = {dict: "{}", type(None): "null"}
# Null or not, depending on how the host is installed and on the machine.
_MAY_BE_NULL = {"source_digest": "str?", "processor": "str?"}


def shape_of(event):
    """`event` maps the columns of the table `events` to one row's values."""
    words = [f"{label}={event[label]}" for label in LABELS if event[label] is not None]
    words += ["timed"] if event["duration_ms"] is not None else []
    return [" ".join([event["kind"], *words]), *_objects("$", json.loads(event["payload"]))]


def _objects(path, value):
    if isinstance(value, dict) and value:
        yield f"  {path} " + " ".join(f"{key}:{_type(item, key)}" for key, item in value.items())
        for key, item in value.items():
            yield from _objects(f"{path}.{key}", item)
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _objects(f"{path}[{index}]", item)


def _type(value, key=None):
    if key in _MAY_BE_NULL and isinstance(value, str | None):
        return _MAY_BE_NULL[key]
    if isinstance(value, list):
        return f"[{'|'.join(sorted(set(map(_type, value))))}]"
    return _TYPES.get(type(value), type(value).__name__)


def to_lines(shapes):
    for (heading, *objects), same in groupby(shapes):
        count = len(list(same))
        yield f"{count} {heading}" if count > 1 else heading
        yield from objects


def from_lines(lines):
    counted = []
    for line in lines:
        first, _, rest = line.partition(" ")
        if first:
            counted.append((int(first), [rest]) if first.isdigit() else (1, [line]))
        else:
            counted[-1][1].append(line)
    return [shape for count, shape in counted for _ in range(count)]


# Kinds of event that later versions add to the runs of released commands.
ADDED_KINDS = {"check.result", "inputs.observed"}


def breaks(released, current):
    """Yield a sentence for each released key that is gone or has another type."""

    current = [shape for shape in current if _kind(shape) not in ADDED_KINDS]
    for number, (old, new) in enumerate(zip_longest(released, current, fillvalue=["nothing"]), 1):
        if old[0] != new[0]:
            yield f"event {number} was {old[0]}, and is {new[0]}"
            return
        now = _keys_by_path(new)
        for path, keys in _keys_by_path(old).items():
            if lost := [key for key in keys if key not in now.get(path, ())]:
                yield f"event {number}, {old[0]}: {path} lost {' '.join(lost)}"


def _kind(shape):
    return next(word for word in shape[0].split() if not word.isdigit())


def _keys_by_path(shape):
    return {path: keys for path, *keys in map(str.split, shape[1:])}
