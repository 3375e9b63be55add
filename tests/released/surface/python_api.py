"""Describe the public Python API in lines of text, and find where it breaks an earlier description.

    PYTHONPATH=tests python -m released.surface.python_api > tests/released/surface/python_api.txt

Do that for a release, and only when the tests pass. A line is `NAME KIND [DETAIL]`.
"""

import ast
import inspect
from tempfile import TemporaryDirectory

import attrs

import worldforge_host
import worldforge_host.reading
import worldforge_host.testing
from worldforge_host import (
    BaseProvider,
    BrokenChainError,
    EvaluationSuite,
    ProviderBenchmarkHarness,
    WorldForge,
)

# Subclasses and `with` use these, despite their underscores.
ALSO_PUBLIC = {"__enter__", "__exit__", "_emit_event", "_emit_operation_event", "_health"}
# No program can call these, as they take the host's own objects.
INTERNAL = {"BenchmarkGateReport", "BenchmarkReport", "EvaluationReport", "ProviderEvent.from_row"}
INTERNAL |= {f"reading.{name}" for name in ("Comparison", "LargeArray", "Recording", "Run")}


def describe_api():
    with TemporaryDirectory() as folder, WorldForge(workspace=folder) as forge:
        # Only an instance shows the attributes that `__init__` sets.
        samples = [forge, forge.create_world("w", "mock"), ProviderBenchmarkHarness(forge=forge)]
        samples += [BaseProvider("p"), EvaluationSuite.from_builtin("physics")]
        samples += [BrokenChainError("run", 1, "reason")]
        for module in (worldforge_host, worldforge_host.reading, worldforge_host.testing):
            prefix = f"{module.__name__}.".removeprefix("worldforge_host.")
            for name in module.__all__:
                yield from describe(prefix + name, getattr(module, name), samples)
        # These classes have no public name, but programs hold their instances.
        for call, result in {
            "provider_profile()": forge.provider_profile("mock"),
            "entry_point_discovery()": forge.entry_point_discovery(),
        }.items():
            yield from _members(f"WorldForge.{call}", type(result), [result])


def describe(name, value, samples=()):
    if inspect.isfunction(value):
        yield f"{name} function {_signature(value)}"
    elif not inspect.isclass(value):
        yield f"{name} value"
    else:
        is_error = issubclass(value, BaseException)
        if is_error:
            bases = value.__mro__[1 : value.__mro__.index(Exception) + 1]
            yield f"{name} bases {' '.join(base.__name__ for base in bases)}"
        is_protocol = getattr(value, "_is_protocol", False)
        if inspect.isfunction(value.__init__) and not is_protocol and name not in INTERNAL:
            yield f"{name} class {_signature(value.__init__, value, skip=1)}"
        yield from _members(name, value, samples)


def _members(owner, cls, samples):
    names = set(dir(cls)) - set(dir(Exception) if issubclass(cls, Exception) else ())
    instances = [sample for sample in samples if cls in type(sample).__mro__]
    own = {name for sample in instances for name in _set_on(sample, cls)}
    fields = set(attrs.fields_dict(cls)) if attrs.has(cls) else set()
    is_frozen = attrs.has(cls) and cls.__setattr__.__name__ == "_frozen_setattrs"
    readable, writable, methods = [], [], []
    for name in sorted(names | own | fields):
        if (name.startswith("_") and name not in ALSO_PUBLIC) or f"{owner}.{name}" in INTERNAL:
            continue
        member = inspect.getattr_static(cls, name, None)
        if isinstance(member, classmethod | staticmethod):
            methods.append(f"{owner}.{name} classmethod {_signature(getattr(cls, name))}")
        elif inspect.isfunction(member):
            methods.append(f"{owner}.{name} method {_signature(member, skip=1)}")
        elif isinstance(member, property):
            (writable if member.fset else readable).append(name)
        else:
            (writable if name in own | fields and not is_frozen else readable).append(name)
    for kind, found in (("readable", readable), ("writable", writable)):
        if found:
            yield f"{owner} {kind} {' '.join(found)}"
    yield from methods


def _set_on(sample, cls):
    return getattr(sample, "__dict__", ()) if type(sample) is cls else ()


class _Source(str):
    __repr__ = str.__str__


def _signature(function, cls=None, skip=0):
    fields = {field.alias: field for field in attrs.fields(cls)} if cls and attrs.has(cls) else {}
    parameters = []
    for parameter in list(inspect.signature(function).parameters.values())[skip:]:
        field, default = fields.get(parameter.name), parameter.default
        if field and field.name.startswith("_") and field.kw_only:
            continue
        if default is not parameter.empty:
            default = _Source(_default(field.default if field else default))
        parameters.append(parameter.replace(annotation=parameter.empty, default=default))
    return str(inspect.Signature(parameters))


def _default(value):
    """Write a default as a literal, or as `...` if it is made anew for each object, like an id."""
    if isinstance(value, attrs.Factory):
        made = {"..."} if value.takes_self else {_default(value.factory()) for _ in range(2)}
        return made.pop() if len(made) == 1 else "..."
    text = repr(value.to_dict() if hasattr(value, "to_dict") else value)
    try:
        ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return "..."
    return text


def breaks(released, current):
    """Yield a sentence for each use of `released` that `current` no longer allows."""
    now = {(name, kind): detail for name, kind, detail in map(_split, current)}
    for name, kind, detail in map(_split, released):
        if kind in ("bases", "readable", "writable"):
            kinds = (kind, "writable") if kind == "readable" else (kind,)
            present = " ".join(now.get((name, kind), "") for kind in kinds).split()
            lost = [word for word in detail.split() if word not in present]
            yield from (f"{name} lost {word} ({kind})" for word in lost)
        elif (name, kind) not in now:
            yield f"{name} is no longer a {kind}"
        elif detail:
            changes = _call_breaks(_parse(detail), _parse(now[name, kind]))
            yield from (f"{name}: {change}" for change in changes)


def _split(line):
    return [*line.split(" ", 2), ""][:3]


def _parse(signature):
    return inspect.signature(eval(f"lambda {signature[1:-1]}: None")).parameters


def _call_breaks(old, new):
    for position, (name, was) in enumerate(old.items()):
        if was.kind in (was.VAR_POSITIONAL, was.VAR_KEYWORD):
            if was.kind not in [parameter.kind for parameter in new.values()]:
                yield f"{was} is gone"
        elif (now := new.get(name)) is None:
            yield f"{name} is gone"
        elif now.kind not in (was.kind, now.POSITIONAL_OR_KEYWORD):
            yield f"{name} became {now.kind.description}"
        elif was.kind != was.KEYWORD_ONLY and list(new).index(name) != position:
            yield f"{name} moved"
        elif was.default is not was.empty and repr(now.default) != repr(was.default):
            yield f"{was} became {now}"
    for name, now in new.items():
        is_variadic = now.kind in (now.VAR_POSITIONAL, now.VAR_KEYWORD)
        if name not in old and now.default is now.empty and not is_variadic:
            yield f"{name} is new and required"


if __name__ == "__main__":
    print(*describe_api(), sep="\n")
