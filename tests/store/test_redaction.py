import html
import json
import os
import shlex
from pathlib import Path
from urllib.parse import quote, quote_plus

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
        (
            "exceeded with url: /ckpt.pt?sv=1&sig=abc%3D (Caused",
            "exceeded with url: /ckpt.pt (Caused",
        ),
        ("GET '/b/k?X-Amz-Date=1&X-Amz-Signature=abc'", "GET '/b/k'"),
        ("X-Amz-Signature=fe5f80f77d5f", f"X-Amz-Signature={GONE}"),
        ("MYSQL_PWD=abc GITHUB_PAT=abc", f"MYSQL_PWD={GONE} GITHUB_PAT={GONE}"),
        ("curl -u me:sesame host", f"curl -u me:{GONE} host"),
        ("curl -sSu 'me:sesame' --user=me:sesame", f"curl -sSu 'me:{GONE}' --user=me:{GONE}"),
        ("['curl', '-u', 'me:sesame']", f"['curl', '-u', 'me:{GONE}']"),
        ("Cookie: theme=dark; session=abc was sent", f"Cookie: {GONE} was sent"),
        ("{'Cookie': 'theme=dark; session=abc'}", f"{{'Cookie': '{GONE}'}}"),
        ("[(b'x-api-key', b'abc')]", f"[(b'x-api-key', b'{GONE}')]"),
        ('[["x-api-key","abc"]]', f'[["x-api-key","{GONE}"]]'),
        ("my_secret_thing=Zx81kq02Lm", f"my_secret_thing={GONE}"),
        ("SharedAccessSignature: sig=Zx81kq02Lm%3D", f"SharedAccessSignature: {GONE}"),
        ("Signature=fe5f80f77d5fa3beca038a24", f"Signature={GONE}"),
        ("token_for_hub=9f8e7d6c5b4a32109f8e", f"token_for_hub={GONE}"),
    ],
)
def test_secrets_and_paths_are_removed_from_messages(redactor, text, cleaned):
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
        "pick up the cookie: put it on the plate",
        "cookie_box=on_table, unnorm_key=fractal20220817_data, image_token=<image>",
        "token_pooling=mean, token_dtype: bfloat16, secret_goal=left",
        "docker run -u 1000:1000 and python -u train.py",
        "sha256:" + "ab12" * 16,
    ],
)
def test_harmless_messages_are_unchanged(redactor, text):
    assert redactor.text(text) == text


def test_values_are_judged_by_their_keys(redactor):
    kept = {"token_count": 3, "signature": "f(x)", "requires_credentials": True, "key": "state"}
    secrets = {"HF_TOKEN": "a", "auth": {"user": ["b"], "ttl": 5}, "password": 1234}
    cleaned = {"HF_TOKEN": GONE, "auth": {"user": [GONE], "ttl": 5}, "password": GONE}
    assert redactor.value(kept | secrets) == kept | cleaned


def test_keys_that_become_equal_lose_no_value(redactor):
    assert redactor.value({"/home/a/x": 1, "/home/b/x": 2}) == {PATH: 1, f"{PATH} (2)": 2}


def test_learned_secret_is_removed_where_it_appears_without_its_key(monkeypatch):
    monkeypatch.setenv("ROBOT_API_TOKEN", "from-environment-1")
    redactor = Redactor.for_this_host()
    assert redactor.text("swordfish") == "swordfish"
    redactor.learn({"password": "swordfish", "url": "ws://me:letmein@host"})
    redactor.value({"api_key": "in-a-request-1"})
    assert (
        redactor.text("from-environment-1 swordfish letmein in-a-request-1").split() == [GONE] * 4
    )


def test_short_secret_is_removed_only_as_a_whole_word_and_log_keywords_are_kept():
    redactor = Redactor.for_this_host(["error"])
    redactor.learn({"token": "0000", "api_key": "sha256", "password": "error", "auth": "true"})
    kept = ["sha256:" + "0" * 64, "10000 1.0000", "error", "true positive"]
    assert redactor.value([*kept, "pin 0000!"]) == [*kept, f"pin {GONE}!"]
    assert redactor.value({"pin_token": 0, "n": 1}) == {"pin_token": 0, "n": 1}
    redactor.learn({"pin_token": "918273"})
    assert redactor.value({"pin_token": 918273}) == {"pin_token": GONE}


def test_value_of_a_secret_flag_is_removed_from_a_list(redactor):
    assert redactor.value(["--api-key", "a", "--seed", "1"]) == ["--api-key", GONE, "--seed", "1"]


def test_a_variable_that_is_set_later_is_known_too(redactor, monkeypatch):
    redactor.text("first")
    monkeypatch.setenv("LATE_API_KEY", "loaded-later-1")
    assert redactor.text("401 for loaded-later-1") == f"401 for {GONE}"


def test_paths_inside_the_working_directory_become_relative(redactor):
    here = Path.cwd()
    assert redactor.text(f"{here}/a/b.py:suite in {here}") == "a/b.py:suite in ."
    assert redactor.text(f"{here}-2/a {here}/../x") == f"{PATH} {PATH}"


def test_root_as_working_directory_reveals_no_home_path():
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
def test_secret_is_removed_at_any_position_and_redaction_is_idempotent(before, form, secret, after):
    redactor = Redactor.for_this_host()
    cleaned = redactor.text(before + form.format(secret) + after)
    assert secret not in cleaned
    assert redactor.text(cleaned) == cleaned


@pytest.mark.slow
@pytest.mark.parametrize(
    "unit",
    ["key=", "cookie: a=", "-u ", "?a=", "a", "/tmp/a b", "a://", "sk-", "token '", "eyJ", "\\"],
)
def test_long_repetitive_text_is_cleaned_without_blowing_up(redactor, unit):
    assert redactor.text(unit * 50_000 + " password=hunter2").endswith(GONE)
    assert redactor.data_text(unit * 50_000 + " hf_" + "a" * 34).endswith(GONE)


@pytest.mark.parametrize(
    "value",
    [
        {"objects": {"cookie_box": {"id": "cookie_box", "name": "cookie"}, "cookie": {"id": "c"}}},
        [{"cookie_box": "on_table"}, "on_table"],
        {"unnorm_key": "fractal20220817_data", "key": "9f8e7d6c5b4a32109f8e"},
        {"image_token": "<image>", "token_pooling": "mean", "token_dtype": "bfloat16"},
        {"token": "cup", "tokens": [1, 2], "secret": "left door", "auth": "none"},
        {"password_entered": "1234", "password": True, "api_key": "", "authorization": 0.5},
        ["/data/demo_0/obs/agentview_image", "/workspace/bounds", "~/joint_states", r"C:\a\b"],
        {"/data/demo_0": 1, "/data/demo_1": 2},
        ["pick up the cookie: put it on the plate", "type the password: swordfish"],
        ["--token", "cup", "password", "key 9f8e7d6c5b4a3210", "the Bearer walked"],
        ["https://example.org/frames?episode=3&key=front#t=2", "ssh://git@example.org/a"],
        ["docker://ubuntu:22.04@sha256:ab12", "hf://datasets/org/name@main"],
        ["sk_learn_baseline_v2_final", "rk_4_integrator_step", "hf_AutoModelForImages"],
        ["AAB/AKIAAAAAAAAAAAAAAAAAAAAA+AIza" + "Qx7" * 30 + "=="],
    ],
    ids=lambda value: str(value)[:40],
)
def test_harmless_data_is_unchanged(redactor, value):
    assert redactor.data(value) == value


@pytest.mark.parametrize(
    ("value", "cleaned"),
    [
        ({"api_key": "abc", "n": 1}, {"api_key": GONE, "n": 1}),
        ({"headers": {"X-Api-Key": "abc"}}, {"headers": {"X-Api-Key": GONE}}),
        ({"echo": "sesame-12", "api_key": "sesame-12"}, {"echo": GONE, "api_key": GONE}),
        ({"Authorization": "Basic abc"}, {"Authorization": GONE}),
        ({"accessToken": ["a"], "PASSWORD": 918273}, {"accessToken": GONE, "PASSWORD": GONE}),
        ("use sk-" + "proj-A1b2C3d4E5f6G7h8", f"use {GONE}"),
        (["hf_" + "a" * 34, "ghp_" + "A1" * 18, "AKIA" + "A" * 16, "AIza" + "b" * 35], [GONE] * 4),
        ("eyJ" + "a" * 20 + "." + "b" * 20 + ".c", GONE),
        ("Bearer 9f8e7d6c5b4a32109f8e", f"Bearer {GONE}"),
        ("-----BEGIN PRIVATE KEY-----\nabc\n-----END PRIVATE KEY-----", GONE),
        ({"hf_" + "a" * 34 + "1": 1}, {GONE: 1}),
        ("https://me:pw@example.org/a?frame=3", "https://example.org/a?frame=3"),
        ("https://h/a?sv=1&sig=abc%3D&frame=3", f"https://h/a?sv=1&sig={GONE}&frame=3"),
        ("/b/k?X-Amz-Signature=abc.", f"/b/k?X-Amz-Signature={GONE}."),
        ("https://h/a?api_key=abc", f"https://h/a?api_key={GONE}"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_unmistakable_secrets_are_removed_from_data(redactor, value, cleaned):
    assert redactor.data(value) == cleaned
    assert redactor.data(cleaned) == cleaned


def test_a_payloads_fields_are_cleaned_each_by_its_own_rule():
    redactor = Redactor.for_this_host(data_fields=["metrics"])
    payload = {"metrics": {"token": "/data/a.pt"}, "message": "in /data/a.pt"}
    assert redactor.payload(payload) == payload | {"message": f"in {PATH}"}


def test_model_options_are_not_secrets_and_change_no_data(redactor):
    options = {
        "unnorm_key": "fractal20220817_data",
        "image_token": "<image>",
        "prefix_token": "<|im_start|>",
        "token_pooling": "mean",
        "token_dtype": "bfloat16",
        "target": {"cookie_box": "on_table"},
    }
    redactor.learn(options)
    assert redactor.value(options) == redactor.data(options) == options


def test_likely_secret_in_a_message_is_not_removed_from_later_data(redactor):
    redactor.value({"session_token": "block_0001"})
    assert (redactor.text("block_0001"), redactor.data("block_0001")) == (GONE, "block_0001")


@pytest.mark.parametrize("name", ["ROBOT_API_KEY", "HF_TOKEN", "MYSQL_PWD", "GITHUB_PAT"])
@pytest.mark.parametrize(
    "escape",
    [
        str,
        str.strip,
        repr,
        ascii,
        quote,
        quote_plus,
        json.dumps,
        html.escape,
        shlex.quote,
        lambda secret: repr(secret.encode()),
        lambda secret: quote(quote(secret, safe="")),
        lambda secret: json.dumps(json.dumps(secret).replace("/", r"\/")),
    ],
)
def test_known_secret_is_removed_in_any_common_escaping(monkeypatch, name, escape):
    secret = 'QZQ/+ ü"&\\=XJX\n'
    monkeypatch.setenv(name, secret)
    redactor, message = Redactor.for_this_host(), f"Invalid header value {escape(secret)}"
    for cleaned in (redactor.text(message), redactor.data(message)):
        assert GONE in cleaned
        assert "QZQ" not in cleaned
        assert "XJX" not in cleaned


@pytest.mark.parametrize("name", ["PWD", "OLDPWD", "SSH_AUTH_SOCK", "HF_TOKEN_PATH", "TOKEN_DTYPE"])
def test_variable_with_a_secret_sounding_name_changes_no_data(monkeypatch, name):
    monkeypatch.setenv(name, "/data/demo_0")
    assert Redactor.for_this_host().data("/data/demo_0/obs") == "/data/demo_0/obs"


def test_only_the_start_of_a_huge_message_is_read(redactor, monkeypatch):
    lengths, clean = [], redactor.text
    monkeypatch.setattr(redactor, "text", lambda text: lengths.append(len(text)) or clean(text))
    assert redactor.excerpt("word " * 4_000_000, 12) == "word word wo…"
    assert sum(lengths) < 50_000
    assert redactor.excerpt("token=abc", 100) == f"token={GONE}"


@pytest.mark.parametrize("padding", range(10_060, 10_090, 3))
def test_truncation_leaves_no_partial_secret(redactor, padding):
    redactor.learn({"password": "QQQQ-long-secret"})
    excerpt = redactor.excerpt(f"https://h/?{'a' * padding} QQQQ-long-secret {'b' * 99}", 100)
    assert excerpt.startswith("https://h/")
    assert "Q" not in excerpt


@pytest.mark.parametrize("is_variable", [False, True])
@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("DATABASE_URL", "postgres://me:hunter%402000@db/x"),
        ("CONFIG", '{"retries": 3, "api_key": "hunter@2000"}'),
        ("HEADERS", '{"Authorization": "Bearer hunter@2000"}'),
        ("CONNECTION", "AccountName=me;AccountKey=hunter@2000;EndpointSuffix=example.org"),
        ("ARGUMENTS", "--fast --password hunter@2000"),
        ("SSHPASS", "hunter@2000"),
        ("RABBITMQ_DEFAULT_PASS", "hunter@2000"),
        ("CI_JOB_JWT", "hunter@2000"),
    ],
)
def test_a_secret_inside_a_setting_is_known(monkeypatch, name, value, is_variable):
    if is_variable:
        monkeypatch.setenv(name, value)
    redactor = Redactor.for_this_host()
    redactor.learn(
        {"prompt": "lift the token: blue_block"} | ({} if is_variable else {name: value})
    )
    assert redactor.data_text("hunter@2000 refused blue_block") == f"{GONE} refused blue_block"


def test_an_options_secret_is_learned_however_many_the_data_held():
    redactor = Redactor()
    redactor.data([{"api_key": f"found-key-{number:04}"} for number in range(300)])
    redactor.learn({"password": "correct horse"})
    assert redactor.text("rejected correct horse") == "rejected [redacted]"
