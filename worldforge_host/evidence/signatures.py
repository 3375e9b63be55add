"""Signs runs. Anyone who can edit a log can recompute its hashes, but cannot sign the new head."""

from collections.abc import Iterator
from pathlib import Path

from event_store import (
    RUN_FINISHED,
    RUN_STARTED,
    BrokenChainError,
    LogReader,
    StoredRun,
    claimed,
    verify_run,
)
from worldforge_host.core.errors import WorldForgeError
from worldforge_host.core.ids import RUN_ID
from worldforge_host.core.workspace import Workspace
from worldforge_host.evidence import openssh
from worldforge_host.log.events import RunCopied, RunSigned
from worldforge_host.log.headers import ImportHeader, Parent, SignatureHeader
from worldforge_host.log.journal import Invocation, Journal
from worldforge_host.log.runs import attempts_of, checked_run, citing, header_of, signatures_of
from worldforge_host.providers.operations import OPERATIONS

_KINDS_WITHOUT_RESULTS = (RUN_STARTED, RUN_FINISHED, RunSigned.kind, RunCopied.kind)


def signed_text(head: str) -> bytes:
    """Return what is signed: a run's head, as a line of text."""
    return f"{head}\n".encode()


def sign_run(
    workspace: Workspace, name: str, key: Path, invocation: Invocation
) -> tuple[Parent, RunSigned]:
    """Check a run, sign its head, and log the signature as a run that cites it."""
    signed = _verified_head(workspace, name)
    message = signed_text(signed.log_head)
    signature = openssh.sign(message, key)
    fingerprint = openssh.fingerprint_of(message, signature)
    if fingerprint is None:
        raise WorldForgeError(f"ssh-keygen does not accept the signature that {key} made")
    journal = Journal(workspace, OPERATIONS)
    if journal.redactor.text(signature) != signature:
        raise WorldForgeError(
            "the signature happens to contain a secret's value or shape, so redaction would spoil "
            "it. Sign with another key, or without secrets in the environment."
        )
    event = RunSigned(namespace=openssh.NAMESPACE, fingerprint=fingerprint, signature=signature)
    with journal.run(SignatureHeader(parent=signed), invocation) as writer:
        event.append_to(writer)
    return signed, event


def _verified_head(workspace: Workspace, name: str) -> Parent:
    with LogReader(workspace.log) as log:
        run = checked_run(log, name)
        for attempt in attempts_of(run):
            verify_run(log, attempt.run_id)
    if run.finish:
        return citing(run)
    # A killed run can be signed, but a live run cannot. Read it again: it may just have ended.
    with claimed(workspace.log, run.run_id), LogReader(workspace.log) as log:
        verify_run(log, run.run_id)
        return citing(log.run(run.run_id))


def signer_of(run: StoredRun, signers: openssh.AllowedSigners) -> openssh.SignerCheck:
    """Say which of the allowed signers signed a run's present head."""
    reasons = []
    for signing in signatures_of(run):
        try:
            events = list(RunSigned.all_in(signing))
        except BrokenChainError as broken:
            reasons.append(str(broken))
            continue
        for event in events:
            verdict = signers.judge(signed_text(run.head.hash), str(event.signature))
            if verdict.principal:
                return verdict
            reasons.append(f"signature {signing.run_id}: {verdict.reason}")
    return openssh.SignerCheck(None, "; ".join(reasons) or "nobody has signed it")


def needs_signature(run: StoredRun) -> bool:
    """Tell whether a run needs signing. Signature and import runs do only if they hold results."""
    if run.start.operation not in (SignatureHeader.kind, ImportHeader.kind):
        return True
    others = run.select("1", "kind NOT IN (?, ?, ?, ?)", *_KINDS_WITHOUT_RESULTS)
    return others.fetchone() is not None


def signature_files(run: StoredRun) -> Iterator[tuple[str, bytes]]:
    """Yield the paths in a bundle, and the content, of what `ssh-keygen -Y verify` needs."""
    if run.start.operation != SignatureHeader.kind:
        return
    signed = header_of(run, SignatureHeader).parent
    if not RUN_ID.fullmatch(str(signed.run_id)):
        raise BrokenChainError(run.run_id, 1, f"{signed.run_id!r} is not a run id")
    for event in RunSigned.all_in(run):
        stem = f"signatures/{signed.run_id}/{run.run_id}"
        yield f"{stem}.head", signed_text(signed.log_head)
        yield f"{stem}.sig", str(event.signature).encode()
