import sys

import pytest

from worldforge_host import Checkpoint, ProviderError


def test_a_revision_of_a_folder_is_refused_and_not_ignored(tmp_path):
    assert Checkpoint.find(tmp_path, []).revision is None
    with pytest.raises(ProviderError, match="has no revision 'v2'"):
        Checkpoint.find(tmp_path, [], revision="v2")


def test_a_hub_id_without_the_hubs_client_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(ProviderError, match=r"org/model is no folder.*pip install huggingface-hub"):
        Checkpoint.find("org/model", [])
