"""Finding a checkpoint where stable-worldmodel would, or else on the hub."""

from pathlib import Path

from worldforge_host import Checkpoint, ProviderError
from worldforge_provider_leworldmodel.settings import Source

PICKLED = "_object.ckpt"
_DEFAULT_HOME = Path("~/.stable_worldmodel")
_USUAL_WEIGHTS = "weights.pt"


def find(source: Source) -> tuple[Checkpoint, Path]:
    """Return the checkpoint, and the file of its weights."""
    places = _places(source)
    for path in places:
        if path.is_file():
            checkpoint = Checkpoint.find(path.parent, [], revision=source.revision)
            return checkpoint, checkpoint.file(path.name)
        # A folder without weights may hold videos, or be left from a download that failed.
        if _weights_in(path):
            return _with_weights(Checkpoint.find(path, [], revision=source.revision))
    try:
        return _from_hub(source)
    except ProviderError as error:
        searched = ", ".join(str(path) for path in places if not path.name.endswith(PICKLED))
        raise ProviderError(f"{error}. There are no weights at {searched}") from error


def _places(source: Source) -> list[Path]:
    """A name may be relative to the cache, and may lack its ending."""
    home = (source.cache_dir or _DEFAULT_HOME).expanduser()
    places = [
        root / Path(source.name + ending).expanduser()
        for root in (Path(), home, home / "checkpoints")
        for ending in ("", PICKLED)
    ]
    # The library's own download is of `main` at some past time, so it can serve no revision.
    if source.name.count("/") == 1 and not source.revision:
        places.append(home / "checkpoints" / f"models--{source.name.replace('/', '--')}")
    return list(dict.fromkeys(path.absolute() for path in places))


def _from_hub(source: Source) -> tuple[Checkpoint, Path]:
    def download(*patterns: str) -> Checkpoint:
        files = ["config.json", *patterns]
        return Checkpoint.find(
            source.name, files, revision=source.revision, cache_dir=source.cache_dir
        )

    # The usual name comes first, since `*.pt` also matches optimizer states in other folders.
    checkpoint = download(_USUAL_WEIGHTS)
    if (weights := checkpoint.folder / _USUAL_WEIGHTS).is_file():
        return checkpoint, weights
    return _with_weights(download("*.pt", *([f"*{PICKLED}"] if source.is_trusted else [])))


def _weights_in(folder: Path) -> list[Path]:
    return sorted(folder.glob("*.pt")) or sorted(folder.glob(f"*{PICKLED}"))


def _with_weights(checkpoint: Checkpoint) -> tuple[Checkpoint, Path]:
    found = _weights_in(checkpoint.folder)
    if len(found) != 1:
        names = ", ".join(each.name for each in found) or "none"
        raise ProviderError(
            f"{checkpoint.folder} must hold one .pt file, or you must name one; it has {names}"
        )
    return checkpoint, found[0]
