import hashlib
import json
import shutil
from pathlib import Path

import pytest

from support.commands import REPOSITORY
from worldforge_host import WorldForgeError, load_dataset_manifest, parse_dataset_manifest

FILE = Path("examples/dataset-manifests/mock-evaluation-fixtures.json")
DIGEST = "sha256:" + "0" * 64


@pytest.fixture(autouse=True)
def manifest():
    shutil.copytree(REPOSITORY / FILE.parent, FILE.parent)
    return json.loads(FILE.read_text())


def parse(manifest):
    return parse_dataset_manifest(manifest, source="it")


def test_the_digest_covers_the_known_keys_trimmed_and_filled_in(manifest):
    manifest["privacy"]["officer"] = None
    normal = manifest | {"metadata": {}, "entries": [manifest["entries"][0] | {"metadata": {}}]}
    text = json.dumps(normal, sort_keys=True, separators=(",", ":"))
    reference = parse(manifest | {"name": f" {manifest['name']} ", "comment": 1}).to_reference()
    assert reference["sha256"] == f"sha256:{hashlib.sha256(text.encode()).hexdigest()}"
    assert reference["privacy"] == {"classification": "public", "contains_personal_data": False}


def test_a_reference_has_a_path_only_inside_the_root(tmp_path_factory):
    assert load_dataset_manifest(FILE.absolute()).to_reference()["path"] == FILE.as_posix()
    outside = shutil.copy(FILE, tmp_path_factory.mktemp("outside"))
    reference = load_dataset_manifest(outside).to_reference()
    assert reference["local_only"]
    assert "path" not in reference


def test_manifest_saved_on_windows_parses_the_same():
    clean = load_dataset_manifest(FILE).to_reference()
    text = FILE.read_text().replace("\n", "\r\n").replace('version": 1,', 'version": 1.0,')
    FILE.write_bytes(text.encode("utf-8-sig"))
    assert load_dataset_manifest(FILE).to_reference() == clean


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'{\n"a": 1,\n}', "line [23], column"),
        (b'{"a": {"b": "{"},\n "b": 1,\n "a": 2}', "line 3, column 2: the key 'a' is repeated"),
        (b'{"a": [NaN]}', r"\$\.a\[0\] must be finite"),
        (b'{"a": 1e999}', r"\$\.a must be finite"),
        (b"[" * 100_000, "nested more than 100 levels"),
        (b"[" * 101 + b"]" * 101, "nested more than 100 levels"),
        (b" " * 20_000_001, "larger than the limit of 20 MB"),
        ("{}".encode("utf-16"), "save it as UTF-8"),
        (b"[]", "expected an object"),
        (b"", "line 1, column 1"),
    ],
    ids=lambda value: repr(value[:20]),
)
def test_a_bad_file_is_refused_with_its_name_the_place_and_the_cause(content, message):
    Path("bad.json").write_bytes(content)
    with pytest.raises(WorldForgeError, match=f"^bad.json: .*{message}"):
        load_dataset_manifest("bad.json")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"schema_version": 2}, r"\$.schema_version: expected 1"),
        ({"name": " "}, "name must be text that is not blank"),
        ({"entries": []}, "at least one entry"),
        ({"host_acquisition_steps": "one"}, "expected a list"),
        ({"metdata": {}}, "did you mean 'metadata'"),
        ({"safety": {"reviewed": "false"}}, r"\$.safety.reviewed: expected true or false"),
        ({"provenance": {}}, r"\$.provenance.source: this key is missing"),
    ],
)
def test_invalid_manifest_names_the_broken_rule(manifest, change, message):
    with pytest.raises(WorldForgeError, match=message):
        parse(manifest | change)


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"kind": "local-fixture", "path": "../a.json"}, "relative"),
        ({"kind": "local-fixture", "path": "/etc/a.json"}, "relative"),
        ({"kind": "local-fixture", "path": "a.pt"}, "ending in"),
        ({"kind": "local-fixture", "path": "absent.json"}, "does not exist"),
        ({"kind": "local-fixture", "path": "link.json"}, "leads out of the root"),
        ({"kind": "local-fixture", "path": "large.txt"}, "limit of 1 MB"),
        ({"kind": "local-fixture", "path": FILE.as_posix()}, "does not match its sha256"),
        ({"kind": "remote-reference"}, "needs the key 'uri'"),
        ({"kind": "remote-reference", "uri": "http://example.org/a"}, "https"),
        ({"kind": "remote-reference", "uri": "https://me:pw@example.org/a"}, "no user"),
        ({"kind": "host-asset", "asset_id": "/home/someone/w.pt"}, "asset_id"),
        ({"kind": "host-asset", "asset_id": "w", "path": "a.json"}, "must not have a path"),
        ({"kind": "host-asset", "asset_id": "w", "sha256": "abc"}, "64 lower-case hex"),
        ({"kind": "host-asset", "asset_id": "w", "id": "starting-scene"}, "more than once"),
    ],
)
def test_a_bad_entry_is_named(manifest, entry, message):
    Path("link.json").symlink_to(REPOSITORY / FILE)
    Path("large.txt").write_bytes(b"x" * 1_000_001)
    manifest["entries"].append({"id": "x", "description": "x", "sha256": DIGEST} | entry)
    with pytest.raises(WorldForgeError, match=rf"^it: \$\.entries.*{message}"):
        parse(manifest)
