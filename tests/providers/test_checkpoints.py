import pytest

from worldforge_host import Checkpoint, ProviderError


def test_a_revision_of_a_folder_is_refused_and_not_ignored(tmp_path):
    assert Checkpoint.find(tmp_path, []).revision is None
    with pytest.raises(ProviderError, match="has no revision 'v2'"):
        Checkpoint.find(tmp_path, [], revision="v2")
