"""The pages of an evidence bundle. They are made from its manifest alone."""

from worldforge_host.model.json_values import JSONDict
from worldforge_host.rendering.templating import render
from worldforge_host.rendering.verdicts import Verdict

_CLAIM_BOUNDARY = (
    "This bundle shows what these runs recorded. It says nothing of physical fidelity, media "
    "quality, safety or performance on a real robot."
)


def pages_of(manifest: JSONDict) -> dict[str, str]:
    kinds = ("summary", "issue") if "issue_template" in manifest else ("summary",)
    values = {"bundle": manifest, "verdict": _verdict_of(manifest), "claim": _CLAIM_BOUNDARY}
    return {
        f"{kind}.{suffix}": render(f"bundle.{suffix}", is_issue=kind == "issue", **values)
        for kind in kinds
        for suffix in ("md", "html")
    }


def _verdict_of(manifest: JSONDict) -> Verdict:
    count = manifest["run_count"]
    detail = f"{count} {'run' if count == 1 else 'runs'} in {manifest['included_count']} files."
    if manifest["safe_to_attach"]:
        return Verdict("neutral", "Safe to attach", detail)
    left_out = f"{manifest['excluded_count']} more were left out, so the evidence is not whole."
    return Verdict("unfinished", "Review before attaching", f"{detail} {left_out}")
