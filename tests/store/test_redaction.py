import os
from pathlib import Path

import pytest
from hypothesis import given, strategies as st

from event_store import Redactor

GONE, PATH = "[redacted]", "[host-local-path]"


@pytest.fixture
def redactor():
    return Redactor.for_this_host()


@pytest.mark.parametrize(
    ("text", "cleaned"),
    [
        ("api_key=abc123 sent", f"api_key={GONE} sent"),
        ("p.apiKey=abc", f"p.apiKey={GONE}"),
        ("--option=p.token=abc", f"--option=p.token={GONE}"),
        ("run --password hunter2 -v", f"run --password {GONE} -v"),
        ("{'client_secret': 'two words', 'n': 1}", f"{{'client_secret': '{GONE}', 'n': 1}}"),
        ('{"X-Api-Key": "abc"}', f'{{"X-Api-Key": "{GONE}"}}'),
        ("Authorization: Basic dXNlcjpwYXNz", f"Authorization: {GONE}"),
        ("sent Bearer abc.def-ghi.", f"sent Bearer {GONE}"),
        ("bad sk-" + "proj-A1b2C3d4E5f6G7h8", f"bad {GONE}"),
        ("(hf_" + "a" * 30 + ")", f"({GONE})"),
        ("AKIA" + "A" * 16, GONE),
        ("invalid key 9f8e7d6c5b4a3210", f"invalid key {GONE}"),
        ("key=9f8e7d6c5b4a32109f8e", f"key={GONE}"),
        ("at https://me:pw@host:8/a?sig=1#f.", "at https://host:8/a."),
        ("postgres://me:p/a#s?s@db/x", "postgres://db/x"),
        ("(tcp://token@host)", "(tcp://host)"),
        ("no /home/someone/w.pt here", f"no {PATH} here"),
        ("'/Users/Some One/My Files/w.pt'", f"'{PATH}'"),
        (r"C:\Users\someone\w.pt: gone", f"{PATH}: gone"),
        (r"'C:\\Users\\someone\\w.pt'", f"'{PATH}'"),
        (r"\\server\share\w.pt", PATH),
        ("weights=~/w.pt,n=1", f"weights={PATH},n=1"),
        ("file:///home/someone/w.pt", PATH),
        ("../../home/someone/w.pt", PATH),
        (r"first\n/home/someone", rf"first\n{PATH}"),
        ("/tmp/a:/var/b", f"{PATH}:{PATH}"),
        ("\x1b[31m/home/someone/w.pt", f"\x1b[31m{PATH}"),
        ("无法打开/home/someone/x", f"无法打开{PATH}"),
        ("[INFO]/home/someone/x, loading.../home/b/x", f"[INFO]{PATH}, loading...{PATH}"),
        ("at //home/someone/x", f"at /{PATH}"),
        ("密钥sk-" + "FAKEKEY1234567890", f"密钥{GONE}"),
        ("['serve', '--api-key', 'abc', '-v']", f"['serve', '--api-key', '{GONE}', '-v']"),
        ("[('Authorization', 'Basic abc')]", f"[('Authorization', '{GONE}')]"),
        ("bob:hunter3@db.example.org:5432", f"{GONE}@db.example.org:5432"),
        ("pwd=abc db_pass=abc", f"pwd={GONE} db_pass={GONE}"),
        ("bad \udcff name", r"bad \udcff name"),
    ],
)
def test_what_is_removed(redactor, text, cleaned):
    assert redactor.text(text) == cleaned


@pytest.mark.parametrize(
    "text",
    [
        "token_count=1234 and max_tokens: 4096",
        "the signature does not match: signature=predict(state)",
        "ms_per_token=12.5, eos_token=</s>",
        "image_key=observation.images.top",
        "POST /v1/predict on /camera/rgb",
        "https://example.org/home/page and https://example.org/@someone",
        "tasks/home/kitchen, ./data/a.json, ../data/b.json, 3/4, m/s",
        "missing key 'observation_image_0', task_key=pick_place_cube_v2_easy",
        "Unexpected token: foo, action_token=left, auth_status: ok, forward_pass=fast",
        "the flag bearer walked home",
        r"~m/s and x:\d+ and image:tag@sha256:12",
        "task-management-and-planning",
        "sha256:" + "ab12" * 16,
    ],
)
def test_what_is_left_alone(redactor, text):
    assert redactor.text(text) == text


def test_values_are_judged_by_their_keys(redactor):
    kept = {"token_count": 3, "signature": "f(x)", "requires_credentials": True, "key": "state"}
    secrets = {"HF_TOKEN": "a", "auth": {"user": ["b"], "ttl": 5}, "password": 1234}
    cleaned = {"HF_TOKEN": GONE, "auth": {"user": [GONE], "ttl": 5}, "password": GONE}
    assert redactor.value(kept | secrets) == kept | cleaned


def test_keys_that_become_equal_lose_no_value(redactor):
    assert redactor.value({"/home/a/x": 1, "/home/b/x": 2}) == {PATH: 1, f"{PATH} (2)": 2}


def test_a_secret_met_once_is_removed_where_it_stands_bare(monkeypatch):
    monkeypatch.setenv("ROBOT_API_TOKEN", "from-environment-1")
    redactor = Redactor.for_this_host()
    assert redactor.text("swordfish") == "swordfish"
    redactor.learn({"password": "swordfish", "url": "ws://me:letmein@host"})
    redactor.value({"api_key": "in-a-request-1"})
    assert (
        redactor.text("from-environment-1 swordfish letmein in-a-request-1").split() == [GONE] * 4
    )


def test_a_short_secret_goes_only_where_it_stands_alone_and_spares_the_logs_own_words():
    redactor = Redactor.for_this_host(["error"])
    redactor.learn({"token": "0000", "api_key": "sha256", "password": "error", "auth": "true"})
    kept = ["sha256:" + "0" * 64, "10000 1.0000", "error", "true positive"]
    assert redactor.value([*kept, "pin 0000!"]) == [*kept, f"pin {GONE}!"]
    assert redactor.value({"pin_token": 0, "n": 1}) == {"pin_token": 0, "n": 1}
    redactor.learn({"pin_token": "918273"})
    assert redactor.value({"pin_token": 918273}) == {"pin_token": GONE}


def test_a_secret_flags_value_goes_from_a_list(redactor):
    assert redactor.value(["--api-key", "a", "--seed", "1"]) == ["--api-key", GONE, "--seed", "1"]


def test_a_variable_that_is_set_later_is_known_too(redactor, monkeypatch):
    redactor.text("first")
    monkeypatch.setenv("LATE_API_KEY", "loaded-later-1")
    assert redactor.text("401 for loaded-later-1") == f"401 for {GONE}"


def test_paths_inside_the_working_directory_become_relative(redactor):
    here = Path.cwd()
    assert redactor.text(f"{here}/a/b.py:suite in {here}") == "a/b.py:suite in ."
    assert redactor.text(f"{here}-2/a {here}/../x") == f"{PATH} {PATH}"


def test_the_root_as_working_directory_gives_no_home_away():
    os.chdir("/")
    assert Redactor.for_this_host().text("/home/someone/x") == PATH


def test_an_unusual_home_is_hidden(monkeypatch):
    monkeypatch.setenv("HOME", "/cluster7/people/someone")
    assert Redactor.for_this_host().text("in /cluster7/people/someone/x") == f"in {PATH}"


@given(
    before=st.sampled_from(["", "failed: ", "(", "a=1 ", "line\n", "'"]),
    form=st.sampled_from(
        ["token={}", '"password": "{}"', "https://u:{}@h/", "http://h/?k={}", "/home/{}/x"]
    ),
    secret=st.text("QXZ0189", min_size=8, max_size=30),
    after=st.sampled_from(["", ".", ") more", "\nnext", "'"]),
)
def test_a_secret_goes_wherever_it_stands_and_cleaning_is_stable(before, form, secret, after):
    redactor = Redactor.for_this_host()
    cleaned = redactor.text(before + form.format(secret) + after)
    assert secret not in cleaned
    assert redactor.text(cleaned) == cleaned


@pytest.mark.parametrize("unit", ["key=", "a", "/tmp/a b", "a://", "sk-", "token '", "eyJ", "\\"])
def test_long_repetitive_text_is_cleaned_without_blowing_up(redactor, unit):
    assert redactor.text(unit * 50_000 + " password=hunter2").endswith(GONE)
