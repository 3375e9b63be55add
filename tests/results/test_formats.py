import csv
import html
import io
import json
import re
from xml.etree import ElementTree

import pytest
from hypothesis import given, strategies as st
from markdown_it import MarkdownIt

from support.fakes import ODD_NAMES, FailsToSpawn, Frozen, Overshooting, odd_suite, suite_of
from worldforge_host import EvaluationSuite
from worldforge_host.reports.text import markdown_table, visible


def table_cells(markdown):
    page = MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(markdown)
    cells = re.findall(r"<td[^>]*>(.*?)</td>", page, re.DOTALL)
    assert not any("<" in cell for cell in cells)
    return [html.unescape(cell) for cell in cells]


@given(
    st.lists(st.sampled_from([*"a_*`|\\[]()<>&#!~:;-1 ", "&lt;", "<b>", "http://x"]), min_size=1)
)
def test_any_text_survives_a_markdown_table(parts):
    text = "".join(parts)
    assert table_cells(markdown_table(["a", "b"], [[text, "end"]])) == [text.strip(), "end"]


def test_odd_names_stay_text_in_every_format(forge):
    report = odd_suite().run_report("mock", forge=forge)
    assert [each["scenario"] for each in json.loads(report.to_json())["results"]] == ODD_NAMES
    assert table_cells(report.to_markdown())[5::4] == ODD_NAMES
    rows = csv.DictReader(io.StringIO(report.to_csv()))
    assert [row["scenario"] for row in rows] == ["'=1+1", *ODD_NAMES[1:]]
    cases = ElementTree.fromstring(report.to_junit()).iter("testcase")
    assert [case.get("name") for case in cases] == ODD_NAMES
    for key, text in report.artifacts().items():
        assert key.endswith(("json", "csv")) or "<script" not in text
    assert all(name in html.unescape(report.to_html()) for name in ODD_NAMES)


@given(st.text())
def test_any_error_text_gives_valid_xml_and_no_terminal_codes(forge, text):
    def failing(context):
        raise ValueError(f"\x1b[2J\0{text}")

    report = suite_of(a=failing).run_report("mock", forge=forge)
    assert ElementTree.fromstring(report.to_junit()).get("errors") == "1"
    assert visible(report.to_markdown()) == report.to_markdown()


@pytest.fixture
def report(forge):
    forge.register(Frozen())
    forge.register(FailsToSpawn())
    providers = ["mock", "frozen", "fails-to-spawn"]
    return EvaluationSuite.from_builtin("planning").run_report(providers, forge=forge)


def test_json_has_the_keys_of_0_5(report):
    whole = json.loads(report.to_json())
    assert whole == report.to_dict()
    assert set(whole) == {
        *("suite_id", "suite", "claim_boundary", "metric_semantics", "provider_summaries"),
        *("results", "provenance", "failure_gallery", "complete"),
    }
    assert set(whole["provenance"]) >= {
        *("schema_version", "kind", "suite_id", "suite_version", "worldforge_version", "notes"),
        *("created_at", "command", "providers", "capabilities", "runtime_manifests", "budget_file"),
        *("input_digest", "result_digest", "dataset_manifests", "event_count", "claim_boundary"),
    }
    assert [each["provider"] for each in whole["provider_summaries"]] == sorted(
        ["mock", "frozen", "fails-to-spawn"]
    )


def test_csv_and_junit_agree_with_the_results(report):
    lines = report.to_csv().split("\r\n")
    assert lines[0] == "suite_id,suite,provider,scenario,score,passed,metrics_json"
    assert lines[1].startswith(
        "planning,Planning Evaluation Suite,mock,object-relocation,1.0000,true"
    )
    assert len(lines) == 13
    root = ElementTree.fromstring(report.to_junit())
    assert [root.get(name) for name in ("tests", "failures", "errors")] == ["12", "4", "1"]
    assert (len(root.findall(".//failure")), len(root.findall(".//error"))) == (4, 1)


def test_the_report_embeds_three_cases_a_provider_and_the_gallery_file_holds_all(report):
    embedded = [case["provider"] for case in report.to_dict()["failure_gallery"]["cases"]]
    assert embedded == ["fails-to-spawn", "frozen", "frozen", "frozen"]
    gallery = json.loads(report.artifacts()["failure_gallery.json"])
    assert gallery["case_count"] == 5
    assert "out of cubes" in gallery["cases"][0]["observed_result"]
    assert gallery["cases"][0]["fixture_id"] == "evaluation:planning:object-spawn"
    assert report.failure_gallery(max_cases_per_provider=1).case_count == 2


def test_previews_abridge_metrics(forge):
    metrics = {
        "long": [0] * 9,
        "nested": [[1]],
        "tensor_x": [1],
        "short": [1, 2],
        "deep": {"list": [1], **{f"z{n:02}": n for n in range(13)}},
        "server": "at http://127.0.0.1:80/x",
        "token_count": 5,
    }
    suite = suite_of(a=lambda c: c.outcome(score=0, passed=False, metrics=metrics))
    preview = suite.run_report("mock", forge=forge).failure_gallery().cases[0].metrics_preview
    one = {"type": "array", "item_count": 1, "nested": False}
    assert preview == {
        "long": one | {"item_count": 9},
        "nested": one | {"nested": True},
        "tensor_x": one,
        "short": [1, 2],
        "deep": {"list": one, **{f"z{n:02}": n for n in range(11)}, "_omitted_key_count": 2},
        "server": "at [host-local-url]",
        "token_count": 5,
    }


def test_html_is_one_offline_file_with_the_verdict_first_and_provenance_last(report):
    page = report.to_html()
    landmarks = ["<h1>Failed</h1>", 'class="grid"', "<svg", "<h2>Provenance</h2>"]
    assert sorted(landmarks, key=page.index) == landmarks
    assert not re.search(r"<script|<link|src=|https?:|@import", page)
    assert page.count("<svg") == 4


@pytest.mark.parametrize("overshoot", [0.06, 35.0, 1e18, 9e307])
def test_every_mark_lies_inside_its_plot(forge, overshoot):
    forge.register(Overshooting(by=overshoot))
    page = EvaluationSuite.from_builtin("physics").run_report("overshooting", forge=forge).to_html()
    marks = re.findall(r'class="solid" cx="(.*?)" cy="(.*?)"', page)
    assert marks
    assert all(44 <= float(x) <= 344 and 20 <= float(y) <= 255 for x, y in marks)
