"""Making and checking OpenSSH signatures, by running `ssh-keygen -Y`."""

import subprocess
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from worldforge_host.core.errors import WorldForgeError
from worldforge_host.core.json_files import read_text_file

# The namespace stops a signature for another purpose, such as a git commit, from being accepted.
NAMESPACE = "worldforge-run"


class SignerCheck(NamedTuple):
    """The `principal` who made a valid signature, or else the `reason` why it was rejected."""

    principal: str | None
    reason: str = ""


def sign(message: bytes, key: Path) -> str:
    """Return an armoured signature. If `key` is a public key, the agent signs."""
    if not key.is_file():
        raise WorldForgeError(f"there is no key file {key}")
    done = _ssh_keygen("sign", "-n", NAMESPACE, "-f", key.absolute(), message=message)
    if done.returncode:
        raise WorldForgeError(f"ssh-keygen cannot sign with {key}: {_error_text(done)}")
    return done.stdout.decode()


def fingerprint_of(message: bytes, signature: str) -> str | None:
    """Return the fingerprint of the signing key, or `None` if the signature does not match."""
    with TemporaryDirectory(prefix="worldforge-") as folder:
        file = _written(Path(folder, "signature"), signature.encode())
        done = _ssh_keygen("check-novalidate", "-n", NAMESPACE, "-s", file, message=message)
    return None if done.returncode else done.stdout.split()[-1].decode()


class AllowedSigners:
    """The keys of an `allowed_signers` file. A byte-order mark and CRLF make no difference."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._lines = read_text_file(path, max_megabytes=10).encode().splitlines()

    def judge(self, message: bytes, signature: str) -> SignerCheck:
        """Verify a signature against the allowed signers."""
        refusal = ""
        with TemporaryDirectory(prefix="worldforge-") as folder:
            signed = _written(Path(folder, "signature"), signature.encode())
            listed = _written(Path(folder, "allowed_signers"), b"\n".join([*self._lines, b""]))
            for principal in self._principals(signed):
                options = ("-n", NAMESPACE, "-f", listed, "-I", principal, "-s", signed)
                done = _ssh_keygen("verify", *options, message=message)
                if not done.returncode:
                    return SignerCheck(principal)
                refusal = _error_text(done).replace(str(listed), str(self.path))
        if (fingerprint := fingerprint_of(message, signature)) is None:
            return SignerCheck(None, "it is not a signature of this head")
        return SignerCheck(None, refusal or f"{self.path} does not allow its key, {fingerprint}")

    def _principals(self, signed: Path) -> Iterator[str]:
        # ssh-keygen stops at the first line with the key, which may be for another namespace.
        if first := _find_principals(self._lines, signed):
            yield from first
            for line in self._lines:
                yield from _find_principals([line], signed)


def _find_principals(lines: list[bytes], signed: Path) -> list[str]:
    listed = _written(signed.with_name("candidates"), b"\n".join([*lines, b""]))
    done = _ssh_keygen("find-principals", "-f", listed, "-s", signed)
    return [] if done.returncode else done.stdout.decode(errors="surrogateescape").splitlines()


def _ssh_keygen(*arguments: str | Path, message: bytes = b"") -> subprocess.CompletedProcess[bytes]:
    try:
        return subprocess.run(
            ["ssh-keygen", "-Y", *arguments], input=message, capture_output=True, check=False
        )
    except FileNotFoundError:
        raise WorldForgeError(
            "signatures need the program ssh-keygen: install the OpenSSH client, 8.2 or later"
        ) from None


def _error_text(done: subprocess.CompletedProcess[bytes]) -> str:
    lines = done.stderr.decode(errors="replace").splitlines()
    said = (line.strip("@ ") for line in lines if not line.startswith("Signing data"))
    return " ".join(filter(None, said))


def _written(file: Path, content: bytes) -> Path:
    file.write_bytes(content)
    return file
