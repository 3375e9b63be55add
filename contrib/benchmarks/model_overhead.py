"""Time 100 calls to a full-size LeWM with random weights: through `wf benchmark`, and bare."""

import json
import statistics
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from side_by_side import at_most
from worldforge_host import WorldForge, run_benchmark
from worldforge_provider_leworldmodel import LeWorldModelProvider
from worldforge_provider_leworldmodel.architecture import build

_CALLS, _ROUNDS = 100, 5
_PARTS = "stable_worldmodel.wm.lewm"
_PROJECTOR = {
    "_target_": f"{_PARTS}.module.MLP",
    "input_dim": 192,
    "hidden_dim": 2048,
    "norm_fn": {"_target_": "torch.nn.BatchNorm1d", "_partial_": True},
}
_CONFIG = {
    "_target_": f"{_PARTS}.LeWM",
    "encoder": {
        "_target_": "stable_pretraining.backbone.utils.vit_hf",
        "size": "tiny",
        "patch_size": 14,
        "image_size": 224,
        "use_mask_token": False,
    },
    "predictor": {
        "_target_": f"{_PARTS}.module.Predictor",
        "num_frames": 3,
        "depth": 6,
        "heads": 16,
        "mlp_dim": 2048,
        "input_dim": 192,
        "hidden_dim": 192,
    },
    "action_encoder": {"_target_": f"{_PARTS}.module.Embedder", "input_dim": 10, "emb_dim": 192},
    "projector": _PROJECTOR,
    "pred_proj": _PROJECTOR,
}


def main() -> bool:
    with TemporaryDirectory() as name, WorldForge(workspace=name) as forge:
        network = build(_CONFIG, is_trusted=False)
        print(f"{sum(each.numel() for each in network.parameters()) / 1e6:.1f} M parameters")
        torch.save(network.state_dict(), Path(name, "weights.pt"))
        Path(name, "config.json").write_text(json.dumps(_CONFIG))
        forge.register(provider := LeWorldModelProvider(checkpoint=name))
        inputs = provider.benchmark_inputs()
        run_benchmark(provider.name, forge=forge, operations=["score"], iterations=1)
        shares, ratios = [], []
        for _ in range(_ROUNDS):
            started = time.perf_counter()
            for _ in range(_CALLS):
                provider.score_actions(
                    info=inputs.score_info, action_candidates=inputs.score_action_candidates
                )
            bare = time.perf_counter() - started
            report = run_benchmark(
                provider.name, forge=forge, operations=["score"], iterations=_CALLS
            )
            whole = time.perf_counter() - started - bare
            inside = (report.results[0].average_latency_ms or 0) * _CALLS / 1000
            print(f"bare {bare:.2f} s; the run {whole:.2f} s, of which {inside:.2f} s in calls")
            shares.append(100 * (whole / inside - 1))
            ratios.append(whole / bare)
    # The machine's speed drifts by more than 2 % between two loops, so this one decides nothing.
    print(f"       the run over the bare loop: {statistics.median(ratios):.3f}")
    return at_most(2, statistics.median(shares), "time outside the calls, report included (%)")


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
