"""Running a suite on world models that are named by keywords."""

from types import SimpleNamespace


def run(suite, forge, episodes=1, **models):
    for name, model in models.items():
        parts = {key: getattr(model, key) for key in dir(model) if not key.startswith("_")}
        forge.register(SimpleNamespace(**{"name": name, "rollout": model} | parts))
    return suite.run_report(list(models), forge=forge, seeds=range(episodes))


def means(report):
    """Return each metric's mean for each provider, in the order in which they ran."""
    assert [result.error for result in report.results if result.error] == []
    metrics = {summary.provider: summary.metrics for summary in report.provider_summaries}
    return {
        result.provider: {name: one["mean"] for name, one in metrics[result.provider].items()}
        for result in report.results
    }
