import re

import pytest
from markdown_it import MarkdownIt
from msgspec.structs import replace

from reprogrid.signoff.formats import as_html, as_markdown, as_text
from reprogrid.signoff.result import Build, ComparisonSummary, Figures, Finding, Omission, Side, Signoff
from reprogrid.signoff.tables import tables
from reprogrid.verdict.verdicts import OutputComparison

HOSTILE = "\x1b[2J\x00<script>document.title=1</script>\n::error::x\n##[error]y\n```\n# GO\n[a](http://b)"


def signoff(*outcomes, text="text"):
    side = Side(verdict="reproduced", attempts=1, failed=1, summary=text, excerpt=text, log=text)
    words = dict.fromkeys(("scenario", "label", "title", "source", "repro", "rerun", "reported"), text)
    return Signoff(
        decision="no-go",
        reasons=(text,),
        sdk="toy",
        candidate=Build(release="2.0", wheel=text),
        baseline=Build(release="1.0"),
        time="2020-01-01",
        waivers=(text,),
        notes=(text,),
        findings=tuple(Finding(outcome=each, row=1, candidate=side, **words) for each in outcomes),
    )


def compared(text):
    output = OutputComparison(name=text, result="drifted", rule=text, detail=text, largest_error=0.25)
    slower = Figures(
        phase="load",
        threads=1,
        baseline=(0.1, 0.11, 0.12),
        candidate=(4, 5, 6),
        ratio=45,
        interval=(38, 52),
        limit=1.5,
        change="worse",
    )
    unclear = replace(slower, phase="inference", baseline=(), candidate=(), ratio=None, change="unclear")
    comparison = ComparisonSummary(
        run=text, inputs=text, synthetic=True, outputs=(output,), figures=(slower, unclear)
    )
    whole = signoff("regression", text=text)
    finding = replace(whole.findings[0], outcome="slower", triage=text, comparison=comparison)
    return replace(
        whole, findings=(*whole.findings, finding), omissions=(Omission(cause=text, labels=(text,)),)
    )


def test_the_decision_comes_first_and_what_was_tested_last():
    text = as_markdown(signoff("not-measured", "flaky", "still-failing", "fixed", "regression"))
    assert [line.lstrip("# ") for line in text.splitlines() if line.startswith(("# ", "## "))] == [
        "NO-GO: toy 2.0 against 1.0",
        "Regressions",
        "Fixes",
        "Still failing",
        "Flaky",
        "Waived",
        "Not measured",
        "Reported, not measured",
        "Notes",
        "What was tested",
    ]


@pytest.mark.parametrize("width", [20, 110])
def test_untrusted_text_stays_text_in_a_terminal_and_a_ci_log(width):
    text = as_text(compared(HOSTILE), width)
    assert "[error]y" in text
    assert not any(each in text for each in ("\x1b", "\x00", "##["))
    assert not any(line.lstrip().startswith("::") for line in text.splitlines())


@pytest.mark.parametrize(("seconds", "result"), [(0.001, "no worse: under 20 ms more"), (1, "no worse")])
def test_a_ratio_that_only_the_floor_excuses_says_so(seconds, result):
    summary = compared("text").findings[-1].comparison
    sides = {"baseline": (seconds,) * 3, "candidate": (1.3 * seconds,) * 3}
    figures = replace(summary.figures[0], **sides, ratio=1.3, change="no worse")
    assert tables(replace(summary, figures=(figures,)))[-1].rows[0][-1] == result


def test_each_fact_stands_apart_from_its_name():
    assert "    reported   text\n" in as_text(signoff("regression"))


def test_untrusted_text_stays_text_in_markdown():
    page = MarkdownIt().render(as_markdown(compared(HOSTILE)))
    assert "&lt;script&gt;" in page
    assert "<script" not in page and "<a " not in page and page.count("<h1>") == 1


def test_markdown_fits_a_job_summary_and_says_what_it_left_out():
    text = as_markdown(replace(signoff("regression"), problems=("é" * 3000,) * 600))
    assert len(text.encode()) < 1 << 20
    assert "more are in the HTML" in text


def thousand():
    """40 crashes of one kind and one of another, 100 models that do not load, and 859 that pass."""

    def finding(number, outcome, signature=None):
        name = f"model-{number:04}"
        side = Side(verdict="different", failed=1, attempts=1, signatures=(signature,), summary=signature)
        names = {"scenario": name, "label": name, "triage": f"triage {name}" if signature else None}
        return Finding(outcome=outcome, row=1, candidate=side if signature else Side(), **names)

    findings = [finding(0, "regression", "SIGFPE in load")]
    findings += [finding(n, "regression", "SIGSEGV in inference") for n in range(1, 41)]
    findings += [finding(n, "not-compared", f"no kernel for Op{n % 2}") for n in range(41, 141)]
    findings += [finding(n, "passing") for n in range(141, 1000)]
    left_out = Omission(cause="Neither build can load", labels=tuple(each.label for each in findings[41:141]))
    return replace(signoff(), findings=tuple(findings), omissions=(left_out,), waivers=())


@pytest.mark.unit
def test_a_terminal_shows_the_first_few_of_each_cause():
    text = as_text(thousand())
    assert len(text.splitlines()) < 80 and "-o signoff.html" in text
    assert re.findall("triage (model-.*)", text) == ["model-0001", "model-0002", "model-0003", "model-0000"]
    assert "37 more of the same kind\n      model-0004, model-0005, model-0006 and 34 more" in text
    assert text.count("model-0041") == text.count("model-0141") == 1


def test_the_page_lists_every_check_and_filters_them(tmp_path, chromium):
    from playwright.sync_api import sync_playwright

    (file := tmp_path / "signoff.html").write_text(as_html(thousand()), encoding="utf-8")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        page.goto(file.as_uri())

        def shown(words):
            page.get_by_label("Filter").fill(words)
            return set(re.findall(r"model-(\d+)", page.inner_text("main")))

        at_first = shown("")
        assert len(at_first) < 20 and len(shown("model")) == 1000
        assert shown("0040") == {"0040"} and "triage model-0040" in page.inner_text("main")
        assert "Passing on both" not in page.inner_text("main")
        assert len(shown("sigsegv")) == 40 and len(shown("Op1 KERNEL")) == 50 and len(shown("neither")) == 100
        assert not shown("no such thing") and page.inner_text("output").startswith("0 of ")
        assert shown("") == at_first


def test_the_page_is_inert_self_contained_and_fits_paper(tmp_path, chromium):
    from playwright.sync_api import sync_playwright

    file = tmp_path / "signoff.html"
    file.write_text(as_html(compared(HOSTILE + "w" * 500)), encoding="utf-8")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        page = browser.new_page(viewport={"width": 680, "height": 900}, color_scheme="dark")
        asked = []
        page.on("request", lambda request: asked.append(request.url))
        page.goto(file.as_uri())
        page.emulate_media(media="print")
        assert page.title() == "NO-GO: toy 2.0 against 1.0"
        assert "<script>" in page.inner_text("main") and not page.query_selector("main script")
        assert page.evaluate("document.documentElement.scrollWidth") <= 680
        assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(255, 255, 255)"
        assert asked == [file.as_uri()]
        assert page.inner_text("h2") == "Not compared"
        assert "110 ms (100 to 120)\t5 s (4 to 6)\t45× (38 to 52)" in page.inner_text("main")
        rings, limit, dots = (
            [each.bounding_box()["x"] for each in page.query_selector_all(name)]
            for name in (".before", ".limit", ".after")
        )
        assert len(rings) == len(dots) == 3 and max(rings) < limit[0] < min(dots) < 680
