"""The HTML report in headless Chromium."""

from pathlib import Path
from urllib.parse import unquote, urlparse

import pytest
from msgspec.structs import replace

from reprogrid.ledger.record import AttemptRecord, Installed
from reprogrid.reports import as_html

sync_api = pytest.importorskip("playwright.sync_api")
expect = sync_api.expect
PATIENCE_MS = 120_000
expect.set_options(timeout=PATIENCE_MS)


@pytest.fixture(scope="module")
def browser(chromium):
    with sync_api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def show(browser, tmp_path):
    """Opens a ledger's report. In every test it must ask for nothing but itself, and log no error."""
    file, requests, errors, pages = tmp_path / "out/report.html", [], [], []

    def show(ledger, **options):
        file.parent.mkdir(exist_ok=True)
        file.write_text(ledger.rendered(as_html, file.parent), encoding="utf-8")
        pages.append(page := browser.new_page(offline=True, **options))
        page.set_default_timeout(PATIENCE_MS)
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", errors.append)
        page.on("console", lambda message: errors.append(message.text))
        page.goto(file.as_uri())
        return page

    yield show
    for page in pages:
        page.close()
    assert (set(requests), errors) == ({file.as_uri()}, [])


@pytest.fixture
def gallery(ledger, workspace):
    crash = AttemptRecord(
        verdict="reproduced",
        excerpt="the last words",
        native_stack="#0 Pool::Compute",
        log="logs/a #1.log",
        seconds=2,
        peak_mib=200,
    )
    ledger.add("pass", "1.0", environment=Installed(packages={"numpy": "1.26"}))
    ledger.add(
        "reproduced",
        "1.1",
        environment=Installed(packages={"numpy": "2.0"}),
        observations=(crash,),
        bundle="my repro",
        claim="passes",
    )
    ledger.add("pass", "2.0")
    ledger.add("blocked", "1.1", "gpu", device="cuda", claim="passes", reported="fixed in 1.1")
    ledger.add("error", "2.0", "gpu", device="cuda")
    ledger.add("different", "7", "boxed", sdk="other", image="debian:12")
    ledger.add("reproduced", "8", "boxed", sdk="other", image="debian:12")
    workspace.script("pass", name="edited")
    ledger.add("pass", "1.0", "edited", hash="old")
    return ledger


def marks(page):
    return page.eval_on_selector_all(".grid .mark:not(.faded)", "all => all.map(each => each.ariaLabel)")


def opened(page, selector):
    page.locator(selector).first.click()
    expect(page.get_by_role("heading", name="Environment")).to_be_visible()
    return page.locator("dialog")


def test_the_page_says_each_cells_state_in_words(show, gallery):
    page = show(gallery)
    assert page.inner_text("h1") == (
        "1 unexpected result, 1 regression (1 since fixed), 2 failures with no expectation, "
        "3 cells stale or not measured"
    )
    assert marks(page) == [
        "boxed (report, debian:12) 7: different",
        "boxed (report, debian:12) 8: reproduced",
        "case (report) 1.0: pass",
        "case (report) 1.1: reproduced · unexpected: regression",
        "case (report) 2.0: pass",
        "edited (report) 1.0: stale, was pass",
        "gpu (report, cuda) 1.1: blocked · expectation: passes (reported, not measured)",
        "gpu (report, cuda) 2.0: error",
    ]
    # Each mark stands under its own release, though its line has gaps.
    under = "m => m.closest('table').rows[0].cells[m.parentNode.cellIndex].textContent"
    assert page.locator(".grid .blocked").evaluate(under) == "1.1"
    assert "fixed in 1.1 (reported, not measured)" in page.inner_text("#grids")
    assert "numpy 1.26 → 2.0" in page.inner_text("#windows")
    assert "reproduced in 2 cells of boxed and case" in page.inner_text("#signatures")
    assert "why it is blocked" in page.inner_text("#unmeasured")


def test_states_differ_without_colour_and_the_theme_follows_the_system(show, gallery):
    page = show(gallery)
    glyphs = "all => Object.fromEntries(all.map(m => [m.className, getComputedStyle(m, '::before').content]))"
    found = page.eval_on_selector_all(".grid .mark:not(.surprise)", glyphs)
    assert len(found) == len(set(found.values())) == 6
    brightness = "Number(getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0])"
    assert page.evaluate(brightness) > 200
    page.emulate_media(color_scheme="dark")
    assert page.evaluate(brightness) < 50


def test_filters(show, gallery):
    page = show(gallery)
    for name, value, wanted in [
        ("sdk", "other", ["boxed", "boxed"]),
        ("device", "cuda", ["gpu", "gpu"]),
        ("image", "debian:12", ["boxed", "boxed"]),
        ("verdict", "pass", ["case", "case"]),
        ("verdict", "stale", ["edited"]),
        ("verdict", "surprise", ["case"]),
    ]:
        page.select_option(f"[name={name}]", value)
        assert [mark.split()[0] for mark in marks(page)] == wanted
        page.select_option(f"[name={name}]", "")
    page.fill("[name=search]", "DIFFERENT in")
    assert page.inner_text("#shown") == "1 of 8 cells"
    page.select_option("[name=sdk]", "toy")
    assert marks(page) == []


def test_a_cell_opens_to_its_evidence(show, gallery):
    panel = opened(show(gallery), ".grid .surprise")
    for text in ("the last words", "Pool::Compute", "numpy 1.26 → 2.0", "--release 1.1", "memory: 200 MiB"):
        assert text in panel.inner_text()
    links = [
        unquote(urlparse(href).path) for href in panel.locator("a").evaluate_all("a => a.map(e => e.href)")
    ]
    run = gallery.results / "run-1"
    assert list(map(Path, links)) == [run / "my repro", run / "logs/a #1.log"]
    heights = panel.locator("rect").evaluate_all("all => all.map(bar => bar.height.baseVal.value)")
    assert [height / max(heights) for height in heights] == [0.5, 1, 0.5, 0.25, 1, 0.25]


def test_a_pass_after_a_failure_is_shown_as_both(show, ledger):
    ledger.add("reproduced")
    ledger.add("pass")
    panel = opened(show(ledger), ".grid .reproduced.flaky.noted")
    assert "Failed in 1 of 2 runs" in panel.inner_text()
    assert panel.locator("tbody td:nth-child(2)").all_inner_texts() == ["pass", "reproduced"]


def test_the_keyboard_reaches_a_cell_and_comes_back(show, gallery):
    page = show(gallery)

    def press(*keys):
        for key in keys:
            page.keyboard.press(key)
        return page.evaluate("document.activeElement.ariaLabel ?? document.activeElement.textContent")

    page.focus("#surprises button.link")
    assert press("Tab") == "report, debian:12"
    assert press("Tab", "End") == "case (report) 2.0: pass"  # a whole grid is one stop
    assert press("ArrowLeft", "ArrowDown") == "edited (report) 1.0: stale, was pass"
    assert "gpu (report, cuda) 2.0" in press("ArrowDown", "End", "ArrowRight")
    press("Enter")
    expect(page.locator("dialog h2")).to_have_text("toy 2.0")
    press("Escape")
    expect(page.locator(".grid .error")).to_be_focused()


def test_untrusted_text_is_text(show, hostile_ledger, hostile):
    page = show(hostile_ledger)
    panel = opened(page, ".grid .reproduced")
    assert hostile[:90] in panel.locator("pre").first.inner_text()
    assert page.evaluate("window.hacked") is None
    assert page.locator("img").count() == 0
    assert set(page.eval_on_selector_all("a", "all => all.map(link => link.protocol)")) == {"file:"}
    assert not set(page.inner_text("body")) & set("\x1b\x9b\u202e")


@pytest.mark.slow
def test_no_cell_of_a_large_grid_is_out_of_reach(show, ledger):
    first = ledger.add("pass", "0.1")
    ledger.write([replace(first, release=f"1.{n}", summary=f"column {n}") for n in range(130)])
    ledger.write([replace(first, scenario=f"s{n:03}", summary=f"line {n}") for n in range(200)])
    page = show(ledger)
    assert 0 < len(marks(page)) < 331
    page.get_by_role("button", name="Show earlier").click()
    while (more := page.locator("#grids .more:visible")).count():
        more.click()
    assert len(set(marks(page))) == 331
    assert "line 199" in opened(page, "[aria-label^='s199']").inner_text()


def test_without_scripts_there_is_the_text_report(show, gallery):
    assert "broke in 1.1, fixed in 2.0" in show(gallery, java_script_enabled=False).inner_text("pre")


def test_causes_and_workarounds(show, ledger):
    for scenario, value in (("a", "Pad_Fusion"), ("b", "Pad_Fusion"), ("c", None)):
        ledger.add("pass", "1.0", scenario)
        ledger.explain(ledger.add("reproduced", "1.1", scenario), value)
    page = show(ledger)
    rows = page.locator("#causes tbody tr")
    expect(rows).to_have_count(2)
    expect(rows.first).to_contain_text("Probably one bug")
    expect(rows.first.locator("pre")).to_have_text('disabled=["Pad_Fusion"]')
    expect(rows.last).to_contain_text("No workaround was found among 2 settings")
    rows.first.get_by_role("button", name="1.1").first.click()
    panel = page.locator("#panel")
    expect(panel).to_contain_text("The failure needs the optimiser Pad_Fusion.")
    expect(panel.get_by_role("heading", name="Workaround")).to_be_visible()
    expect(panel).to_contain_text("With it, 7 of 7 fresh runs passed, and the outputs matched expected.npz.")
    panel.get_by_text("What did not help").click()
    expect(panel).to_contain_text("It fails as before with: threads = 1.")
    page.keyboard.press("Escape")
    page.get_by_label("Search").fill("b (")
    expect(rows).to_have_count(1)
    expect(rows.first).not_to_contain_text("Probably one bug")


def test_the_history_has_the_decisions_the_waivers_and_a_chained_plot(show, ledger, hostile):
    ratios = {"a.onnx": {"inference": 1.25, "memory": 1}}
    ledger.decide("1", "2", "no-go", ratios=ratios, reasons=(hostile,))
    ledger.decide("1", "2", ratios=ratios, waivers=(ledger.waiver("2099-01-01", "<b>soon</b>"),))
    ledger.decide("2", "3", ratios=ratios, subject=hostile)
    page = show(ledger)
    expect(page.locator("#decisions tbody button")).to_have_text(["GO", "GO", "NO-GO"])
    page.get_by_role("button", name="NO-GO").click()
    expect(page.locator("#decisions .record")).to_contain_text("THE-END")
    expect(page.locator("#waivers tbody")).to_contain_text("<b>soon</b>")
    expect(page.locator("#trends figcaption")).to_have_text(
        ["1.56× the time of 1, over 2 sign-offs", "1× the memory of 1, over 2 sign-offs"]
    )
    heights = [float(it.get_attribute("cy")) for it in page.locator("#trends circle").all()[:3]]
    assert (
        heights[0] - heights[1] == pytest.approx(heights[1] - heights[2], abs=0.3) and heights[0] > heights[1]
    )
    expect(page.locator("#filters")).to_be_hidden()
    assert page.evaluate("window.hacked") is None


@pytest.mark.slow
def test_the_history_of_300_builds_is_paged_and_searched(show, ledger):
    for night in range(300):
        ratios = {f"model-{n}.onnx": {"inference": 1 + n / 10_000} for n in range(40)}
        ledger.decide(f"1.{night}", f"1.{night + 1}", ratios=ratios)
    page = show(ledger, viewport={"width": 390, "height": 800})
    expect(page.locator("#decisions tbody tr")).to_have_count(10)
    expect(page.locator("#trends figcaption").first).to_have_text("3.21× the time of 1.0, over 300 sign-offs")
    page.locator("#trends input").fill("model-7.")
    expect(page.locator("#trends circle")).to_have_count(301)
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
