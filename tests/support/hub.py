"""A Hugging Face cache that holds a local folder, as it would after a download."""

import shutil
from pathlib import Path

COMMIT = "c0ffee" * 6 + "c0de"
OFFLINE = {"HF_HUB_OFFLINE": "1"}


def cached_as(hub_id, folder, kind="model"):
    repository = Path("cache", f"{kind}s--{hub_id.replace('/', '--')}")
    shutil.copytree(folder, repository / "snapshots" / COMMIT)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(COMMIT)
    return "cache"
