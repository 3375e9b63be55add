import enum
import pathlib
from typing import Literal

import pytest

from support.commands import fake, wf
from support.logs import payloads, query
from worldforge_host import ProviderError, WorldForge, WorldForgeError
from worldforge_host.portable.factories import Factory

PROVIDERS = """
    from worldforge import ProviderCapabilities
    from worldforge.providers import BaseProvider, MockProvider, ProviderProfileSpec

    def by_keyword(*, event_handler=None):
        return MockProvider("by-keyword", event_handler=event_handler)

    plain_factory = lambda: MockProvider("plain-factory")
    instance = MockProvider("instance")

    def tunable(gain: float = 1.0, label: str = ""):
        return MockProvider("tunable")

    def checkpointed(checkpoint: str):
        return MockProvider("checkpointed")

    class Remote(BaseProvider):
        def __init__(self):
            profile = ProviderProfileSpec(required_env_vars=("REMOTE_HOST",))
            capabilities = ProviderCapabilities(score=True)
            super().__init__("remote", capabilities=capabilities, profile=profile)

    class Moody(MockProvider):
        def configured(self):
            raise OSError("no driver")

    def junk():
        return 5
"""
NAMES = [
    "by_keyword",
    "plain_factory",
    "instance",
    "tunable",
    "checkpointed",
    "Remote",
    "Moody",
    "junk",
]


@pytest.fixture
def installed(site):
    site.install("many", PROVIDERS, providers={name.lower(): name for name in NAMES})
    site.install("raises", "raise ImportError('no torch')", providers={"raises": "x"}, hooks=True)
    site.install("exits", "raise SystemExit(7)", providers={"exits": "x"}, suites={"exits": "x"})
    site.install("a-squatter", PROVIDERS, providers={"mock": "instance"})
    (site.install("garbled", "") / "entry_points.txt").write_text("[worldforge]\nnonsense")


def test_the_listing_gives_each_plugin_its_state(installed):
    listed = {
        (each["kind"], each["name"], each["distribution"]): each
        for each in wf("plugins", "--format", "json").json
    }
    expected = {
        ("provider", "mock", "worldforge-host"): ("ready", None),
        ("provider", "by_keyword", "many"): ("ready", None),
        ("provider", "plain_factory", "many"): ("ready", None),
        ("provider", "instance", "many"): ("ready", None),
        ("provider", "remote", "many"): ("not configured", "needs REMOTE_HOST"),
        ("provider", "checkpointed", "many"): (
            "not configured",
            "needs --option checkpointed.checkpoint=VALUE",
        ),
        ("provider", "moody", "many"): ("broken", "OSError: no driver"),
        ("provider", "raises", "raises"): ("broken", "ImportError: no torch"),
        ("provider", "exits", "exits"): ("broken", "SystemExit: 7"),
        ("provider", "mock", "a-squatter"): ("broken", "the name is taken by worldforge-host"),
        ("suite", "planning", "worldforge-host"): ("ready", None),
        ("suite", "exits", "exits"): ("broken", "SystemExit: 7"),
        ("hooks", "raises", "raises"): ("broken", "ImportError: no torch"),
    }
    assert {key: (listed[key]["state"], listed[key]["reason"]) for key in expected} == expected
    assert listed["provider", "remote", "many"]["capabilities"] == ["score"]
    assert listed["provider", "remote", "many"]["version"] == "1.2.3"
    assert "int is no provider" in listed["provider", "junk", "many"]["reason"]
    assert listed["hooks", "garbled", "garbled"]["state"] == "broken"


@pytest.mark.slow
def test_broken_plugins_break_nothing_else(installed):
    assert "eval" in wf("--help").text
    assert "4 of 4" in wf("eval", "--provider", "mock", "--provider", "plain_factory").text
    assert (
        "'exits' of exits is broken: SystemExit: 7"
        in wf("eval", "--provider", "exits", expect=2).errors
    )
    assert (
        "not configured: needs REMOTE_HOST" in wf("eval", "--provider", "remote", expect=2).errors
    )


def test_python_sees_the_same_plugins(installed, monkeypatch):
    monkeypatch.setenv("REMOTE_HOST", "robot")
    forge = WorldForge()
    assert {"by_keyword", "mock", "remote"} <= set(forge.providers())
    skipped = {each.name for each in forge.entry_point_discovery().skipped}
    assert skipped == {"checkpointed", "exits", "gr00t", "junk", "mock", "moody", "raises"}


def test_disabling_discovery_keeps_the_built_in_plugins(installed, monkeypatch):
    assert WorldForge(discover_entry_points=False).providers() == ["mock"]
    monkeypatch.setenv("WORLDFORGE_DISABLE_ENTRY_POINTS", "1")
    assert WorldForge().providers() == ["mock"]


def test_a_run_imports_only_what_it_names(site):
    site.install("eager", "open('imported', 'w').close()", providers={"a": "x"}, suites={"a": "x"})
    wf("eval")
    assert not pathlib.Path("imported").exists()


def test_aliases_get_their_own_options(installed):
    wf(
        *("eval", "--provider", "old=tunable", "--provider", "new=tunable"),
        *("--option", "tunable.gain=2", "--option", "new.gain=3", "--option", "new.label=a.b=c"),
    )
    old, new = payloads("run.started")[0]["providers"]
    assert (old["name"], old["options"]) == ("old", {"gain": 2.0})
    assert (new["name"], new["options"]) == ("new", {"gain": 3.0, "label": "a.b=c"})
    assert (new["plugin"], new["distribution"], new["version"]) == ("tunable", "many", "1.2.3")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--option", "mock.gain=1"], "mock has no option 'gain'"),
        (["--option", "other.gain=1"], "NAME is one of: mock, physics"),
        (["--provider", fake("Exact"), "--option", "Exact.claim=high"], "must be a number"),
        (["--provider", "mock", "--provider", "mock"], "'mock' is given more than once"),
        (["--provider", "mok"], "unknown provider 'mok'. Installed: copy, gr00t, mock"),
        (["--provider", "absent.py:x"], "there is no file absent.py"),
        (["--provider", fake("Chooser")], "lacks the capability predict"),
        (["--provider", "my.py"], "in that file too, as in my.py:NAME"),
        (["--suite", "my.py"], "in that file too, as in my.py:NAME"),
        (["--env", "Id-v0", "--dataset", "a.npz"], "--env or --dataset, not both"),
        (["--suite", "nope"], "unknown suite 'nope'"),
        (["--timeout", "0"], "timeout must be greater than 0"),
        (["--dataset-manifest", "absent.json"], "absent.json: the file cannot be read"),
    ],
)
def test_bad_usage_exits_2_before_anything_is_logged(arguments, message):
    assert message in wf("eval", *arguments, expect=2).errors
    assert not pathlib.Path(".worldforge").exists()


class Colour(enum.Enum):
    RED = "red"


def typed(
    flag: bool = True,
    count: int | None = 1,
    path: "pathlib.Path | None" = None,
    mode: Literal["a", 2] = "a",
    colour: Colour = Colour.RED,
    sizes: list[int] = (),
    name: str | None = None,
    rate=0.5,
    event_handler: "OnlyKnownToTypeCheckers" = None,  # noqa: F821
):
    pass


@pytest.mark.parametrize(
    ("key", "text", "value"),
    [
        ("flag", "False", False),
        ("count", "-5", -5),
        ("count", "5.0", 5),
        ("count", "null", None),
        ("path", "a/b", pathlib.Path("a/b")),
        ("mode", "2", 2),
        ("colour", "red", Colour.RED),
        ("sizes", "[1, 2]", [1, 2]),
        ("name", "007", "007"),
        ("rate", "1e-3", 0.001),
    ],
)
def test_an_option_is_converted_to_its_annotated_type(key, text, value):
    assert repr(Factory("p", typed, {key: text}).options) == repr({key: value})


@pytest.mark.parametrize(
    ("key", "text"),
    [("flag", "2"), ("count", "2.9"), ("mode", "b"), ("sizes", '"12"'), ("rate", "nan")],
)
def test_an_option_is_never_coerced(key, text):
    with pytest.raises(WorldForgeError, match=rf"the option p\.{key} must be"):
        Factory("p", typed, {key: text})


HOOKS = """
    import sys
    from worldforge_host import EvaluationSuite, hookimpl

    @hookimpl
    def register_providers(register):
        register("hooked", "worldforge_builtin.mock:MockProvider")

    @hookimpl
    def register_suites(register):
        register("hooked-suite", lambda: EvaluationSuite.from_builtin("physics"))

    @hookimpl
    def event_committed(event):
        print("saw", event.seq, event.kind, event.hash, file=sys.stderr)
        event.payload.clear()
"""


def test_hooks_register_and_observe_and_a_failing_hook_is_isolated(site):
    site.install("hooks", HOOKS, hooks=True)
    header = "from worldforge_host import hookimpl\n@hookimpl\n"
    site.install("a-bad-observer", f"{header}def event_committed(event): exit(1)", hooks=True)
    site.install("misspelt", f"{header}def register_provider(register): pass", hooks=True)
    errors = wf("eval", "--suite", "hooked-suite", "--provider", "hooked").errors
    seen = [tuple(line.split()[1:]) for line in errors.splitlines() if line.startswith("saw")]
    assert seen == query("SELECT CAST(seq AS TEXT), kind, hash FROM events")
    assert "a-bad-observer gets no more events" in errors
    assert "unknown hook 'register_provider'" in wf("plugins").text
    wf("verify")


def test_an_observer_that_hangs_is_dropped(site, monkeypatch, caplog):
    monkeypatch.setattr("worldforge_host.log.observers.PATIENCE_SECONDS", 0.1)
    source = "import time, worldforge_host\n@worldforge_host.hookimpl\n"
    site.install("slow", f"{source}def event_committed(event): time.sleep(600)", hooks=True)
    with WorldForge() as forge:
        forge.embed("mock", text="a")
    assert "slow gets no more events from this run: it hangs" in caplog.text
    assert query("SELECT count(*) FROM events") == [(3,)]


def test_wf_warns_when_0_5_is_installed_too(site):
    site.install("worldforge-ai", "")
    assert "worldforge-ai is installed too" in wf("runs", "list").errors


def test_an_unknown_provider_is_a_provider_error(forge):
    with pytest.raises(ProviderError, match="unknown provider"):
        forge.create_world("w", "absent")
