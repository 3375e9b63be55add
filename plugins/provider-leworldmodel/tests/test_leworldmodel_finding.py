import re
import shutil
from pathlib import Path

import huggingface_hub
import pytest
from huggingface_hub.utils import filter_repo_objects
from stable_worldmodel.wm.utils import load_pretrained

import torch
from support.hub import COMMIT
from support.tiny_lewm import saved_model
from worldforge_host import ProviderError
from worldforge_provider_leworldmodel import LeWorldModelProvider


@pytest.fixture(autouse=True)
def hub(monkeypatch, tmp_path):
    """Every hub id is the folder `remote`, and the home folder is empty."""

    def download(_, allow_patterns, **__):
        names = [path.relative_to("remote").as_posix() for path in Path("remote").rglob("*.*")]
        if not names:
            raise OSError("no such repository")
        for name in filter_repo_objects(names, allow_patterns=allow_patterns):
            Path(COMMIT, name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(Path("remote", name), Path(COMMIT, name))
        return COMMIT

    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("STABLEWM_HOME", raising=False)


def manifest(checkpoint, **options):
    return LeWorldModelProvider(checkpoint=checkpoint, **options).runtime_manifest()


def test_the_librarys_own_download_is_used_unless_a_revision_is_asked_for(monkeypatch):
    monkeypatch.setenv("STABLEWM_HOME", "models")
    shutil.copytree(saved_model("models--lab--lewm"), "remote")
    Path("models/checkpoints/lab/lewm").mkdir(parents=True)
    load_pretrained("lab/lewm")  # The layout is the library's.
    assert manifest("lab/lewm")["revision"] is None
    assert manifest("lab/lewm", revision="v1")["revision"] == COMMIT
    Path("models/checkpoints/models--lab--lewm/weights.pt").unlink()
    assert manifest("lab/lewm")["revision"] == COMMIT


def test_the_default_home_is_searched_past_a_folder_without_weights():
    saved_model()
    Path("models").rename(".stable_worldmodel")
    Path("lewm").mkdir()
    assert sorted(manifest("lewm")["files"]) == ["config.json", "weights.pt"]


def test_a_download_leaves_training_state_out():
    shutil.copytree(saved_model(), "remote")
    Path("remote/run").mkdir()
    Path("remote/run/optimizer.pt").touch()
    manifest("lab/lewm")
    assert sorted(path.name for path in Path(COMMIT).iterdir()) == ["config.json", "weights.pt"]


def test_weights_on_the_hub_may_have_another_name():
    shutil.copytree(saved_model(), "remote")
    Path("remote/weights.pt").rename("remote/epoch_9.pt")
    assert "epoch_9.pt" in manifest("lab/lewm")["files"]


def test_errors_name_the_path_that_a_name_led_to():
    folder = Path(saved_model())

    def refused(name, text):
        with pytest.raises(ProviderError, match=re.escape(text)):
            manifest(name, cache_dir=Path("models"))

    refused("typo", str(folder.with_name("typo")))
    refused("lab/typo", str(folder.with_name("models--lab--typo")))
    weights = folder / "weights.pt"
    torch.save({"state_dict": torch.load(weights)}, weights)
    refused("lewm", f"{weights} is damaged, or holds more than tensors")
    for content in (weights.read_bytes()[:100], b"", b"hello"):
        weights.write_bytes(content)
        refused("lewm", f"{weights} is damaged")
    (folder / "config.json").unlink()
    refused("lewm", f"{weights} needs a config.json")
    (folder / "other.pt").touch()
    refused("lewm", f"{folder} must hold one .pt file")
