import csv
import io
from pathlib import Path

import numpy as np
import pytest
from markdown_it import MarkdownIt

from support.commands import wf
from worldforge_host import WorldForgeError, agreement

LUCK = np.random.default_rng(0).normal(size=(3, 200)).round(2)
TRUTH = LUCK + np.array([[0], [5], [10]])


def save(name, values, metric="return", policies="abc"):
    """NaN stands for an episode that diverged."""
    rows = [
        [policy, start, *(("", "yes") if np.isnan(value) else (value, "no"))]
        for policy, own in zip(policies, values, strict=False)
        for start, value in enumerate(own)
    ]
    with Path(f"{name}.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["policy", "start", metric, "diverged"], *rows])
    return f"{name}.csv"


def judged(real, imagined, **settings):
    report = agreement(save("real", real), save("dream", imagined), **settings)
    return report.to_dict()["models"][0]


def test_a_shifted_model_agrees_and_saves_real_episodes():
    model = judged(TRUTH[:, :20], TRUTH + 7)
    assert (model["status"], model["mmrv"], model["regret"]) == ("agrees", 0, 0)
    assert (model["pearson"], model["spearman"], model["bias"]) == (1, 1, 7)
    for policy, truth in zip(model["policies"], TRUTH, strict=True):
        assert policy["imagined"] == pytest.approx(truth[:20].mean() + 7)
        assert policy["combined"] == pytest.approx(truth.mean(), abs=0.03)
        assert policy["real_episodes_saved"] > 0.5


def test_the_best_simulator_is_named_only_if_that_is_sure():
    real, good, poor = save("real", TRUTH), save("good", TRUTH + 1), save("poor", -TRUTH)
    report = agreement(real, poor, good).to_dict()
    assert report["best_model"] == "good"
    assert [model["status"] for model in report["models"]] == ["disagrees", "agrees"]
    report = agreement(real, poor, good, save("twin", TRUTH * 2)).to_dict()
    assert report["best_model"] is None
    assert "not surely better than twin." in report["answer"]


def test_equal_policies_give_no_verdict_on_an_unrelated_model():
    real, imagined = np.random.default_rng(1).normal(size=(2, 3, 30))
    assert judged(real, imagined)["status"] == "inconclusive"


def test_the_noise_floor_falls_with_more_real_episodes():
    close = LUCK + np.array([[0], [0.2], [0.4]])
    few, many = (
        agreement(save("real", close[:, :size]), save("dream", close)).to_dict()["noise_floor"]
        for size in (10, 200)
    )
    assert few > 3 * many > 0


def test_regret_follows_the_metrics_direction():
    real, swapped = TRUTH - LUCK, (TRUTH - LUCK)[[1, 0, 2]]
    assert judged(real, swapped)["regret"] == 0
    assert judged(real, swapped, metric="return:lower")["regret"] == pytest.approx(5)


def test_diverging_where_it_is_wrong_does_not_help_a_model():
    wrong = TRUTH[:, :20].copy()
    wrong[0, :15] = 12
    before = judged(TRUTH[:, :20], wrong)
    wrong[0, :15] = np.nan
    after = judged(TRUTH[:, :20], wrong)
    assert after["mmrv"] >= before["mmrv"] > 0
    assert after["pearson"] is after["bias"] is after["policies"][0]["imagined"] is None
    assert after["policies"][0]["failed_episodes"] == 15

    lines = Path("dream.csv").read_text().splitlines()
    Path("dream.csv").write_text("\n".join(line for line in lines if "yes" not in line))
    assert agreement("real.csv", "dream.csv").to_dict()["models"][0] == after


@pytest.mark.parametrize("real", [TRUTH[:2], np.ones((3, 20))], ids=["two", "equal"])
def test_a_figure_that_cannot_be_computed_does_not_pass(real):
    report = agreement(save("real", real), save("dream", TRUTH), require="mmrv <= 1000")
    assert report.unmet == ["Not met by dream: mmrv <= 1000. Its mmrv cannot be computed."]
    assert "The ranking cannot be judged" in report.to_html()


def test_the_command_gates_and_keeps_its_inputs():
    real, good, poor = save("real", TRUTH), save("good", TRUTH), save("poor", -TRUTH)
    passed = wf("agreement", real, good, "--require", "mmrv <= 0.05")
    assert passed.text.startswith("# good ranks the policies as reality does\n")
    failed = wf("agreement", real, good, poor, "--require", "mmrv <= 0.05", expect=1)
    assert failed.errors.startswith("Not met by poor")
    assert "inputs" in wf("agreement", real, good, "--output", real, expect=2).errors


def test_a_gate_does_not_pass_on_too_few_starts():
    files = save("real", TRUTH[:, :3]), save("dream", TRUTH)
    unsure = wf("agreement", *files, "--require", "mmrv <= 0.05", expect=3)
    assert "Its mmrv is 0, but an interval takes 10 independent starts." in unsure.errors
    wf("agreement", *files, "--require", "mmrv <= 0.05", "--require", "bias > 1", expect=1)


def test_a_gate_does_not_pass_while_the_interval_allows_a_violation():
    """The model knows nothing of the policies, and is right by luck."""
    noise = LUCK[:, :20] - LUCK[:, :20].mean(axis=1, keepdims=True)
    files = save("real", TRUTH[:, :20]), save("dream", noise + np.array([[0], [0.01], [0.02]]))
    report = agreement(*files, require="mmrv <= 0.05")
    assert report.to_dict()["requirements"][0]["observed"] == 0
    assert report.unmet[0].startswith("Not surely met by dream: mmrv <= 0.05.")
    assert "A requirement is not surely met." in report.to_markdown()
    wf("agreement", *files, "--require", "mmrv <= 0.05", expect=3)
    wf("agreement", *files, "--require", "mmrv <= 10")


def test_names_stay_text_and_every_format_names_the_model():
    names = ["<script>x</script>", "=1+1", "a|*b*"]
    files = (save(name, TRUTH, policies=names) for name in ("real", "<i>dream"))
    report = agreement(*files)
    for page in (
        report.to_html(),
        MarkdownIt("js-default", {"html": True}).render(report.to_markdown()),
    ):
        assert "Imagined by &lt;i&gt;dream" in page
        assert "<td>a|*b*</td>" in page
        assert "<script>" not in page
    rows = list(csv.DictReader(io.StringIO(report.to_csv())))
    assert (rows[1]["imagined_by"], rows[1]["policy"]) == ("<i>dream", "'=1+1")


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffPolicy ; START;Success \r\na;0;Yes\r\n;;\r\n\r\n a ;1;no\r\na;2;TRUE\r\n",
        'Trials of May\n\nsuccess,start,policy,notes\n1,00,a,"slow, late"\n0,1.0,a,\n1.0,2,a\n',
        "policy\tstart\tsuccess\t\na\t2\ttrue\t\na\t1\tfalse\t\na\t0\t1\t\n",
    ],
)
def test_a_file_is_read_as_spreadsheets_save_it(text):
    Path("saved.csv").write_bytes(text.encode())
    (model,) = agreement("saved.csv", save("dream", [[1, 0, 1]], "success")).to_dict()["models"]
    assert model["policies"][0]["real"] == pytest.approx(2 / 3)
    assert model["disagreements"] == []


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("policy,start,return\na,1,2\na,01,3", "line 3: line 2 has the policy 'a' and the start"),
        ("policy,start,return\na,1,2\nA,2,3", "'A' is spelt 'a' above"),
        ("policy,start,return\na,1,2\na.,2,3", "line 3: .* has only starts that 'a' lacks"),
        ("policy,start,return\na,1,", "line 2: its return is blank"),
        ("policy;start;return\na;1;2,5", "decimal point"),
        ("policy,start,return\na,1,2,5", "more cells than the header"),
        ("policy,start,return,notes\na,1,2,5,", "more cells than the header"),
        ("policy,start,return\na,1,nan", "its return is 'nan'"),
        ("policy,start,success\na,1,100", "outside the metric's range"),
        ("policy,start,return,Return\na,1,2,3", "two columns are named"),
        ("policy,start,time\na,1,2", "--metric time:lower"),
        ("policy,trial,return\na,1,2", "no row names the columns"),
        ("policy,start,return\na,kitchen,2", "no start is shared"),
        ("policy,start,return\nz,1,2", "no policy is in all of them"),
    ],
)
def test_an_unclear_file_is_refused(text, message):
    Path("saved.csv").write_text(text)
    with pytest.raises(WorldForgeError, match=message):
        agreement("saved.csv", save("dream", TRUTH))
