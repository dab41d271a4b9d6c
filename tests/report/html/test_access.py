"""report.html for every reader: by keyboard alone, on a phone, without JavaScript, and as axe-core judges it."""

from itertools import pairwise

import pytest
from axe_playwright_python.sync_playwright import Axe

from farm.report.html import render_run
from farm.results.compare.types import Change
from tests.support.pages import (
    DESKTOP,
    PHONE,
    SAMPLES,
    builds_run,
    comparison_of,
    fleet_run,
    follow,
    red_run,
    titles,
    with_results,
)

pytestmark = [pytest.mark.xdist_group("browser"), pytest.mark.slow]
RULES = ["wcag2a", "wcag2aa", "wcag21a", "wcag21aa", "wcag22aa", "best-practice"]
# These are the elements that reach past the screen's edge, or hide some of their content.
CUT_OFF = """() => [...document.querySelectorAll('nav, main, main *')].filter(one => {
    const box = one.getBoundingClientRect(), scrolls = getComputedStyle(one).overflowX !== 'visible';
    const hides = scrolls && !one.matches('input, select, svg') && one.scrollWidth > one.clientWidth;
    return box.width && (box.left < 0 || box.right > innerWidth || hides);
}).map(one => one.outerHTML.slice(0, 100))"""


def unfolded(page):
    page.eval_on_selector_all("details", "all => all.forEach(one => one.open = true)")
    page.locator(".opener").first.click()
    return page


def has_focus(page, selector):
    return page.evaluate("selector => document.activeElement.matches(selector)", selector)


def tab_to(page, selector):
    for _ in range(150):
        page.keyboard.press("Tab")
        if has_focus(page, selector):
            return
    raise AssertionError(f"Tab never reached {selector}")


@pytest.mark.parametrize("sample", SAMPLES)
@pytest.mark.parametrize(("screen", "scheme"), [(DESKTOP, "light"), (PHONE, "dark")], ids=["desktop", "phone"])
def test_axe_finds_nothing(show, sample, screen, scheme):
    page = unfolded(show(render_run(SAMPLES[sample]()), screen, color_scheme=scheme))
    # The page's policy forbids axe to fetch the style sheets again, which it needs only for rules that are not asked.
    results = Axe().run(page, options={"runOnly": RULES, "preload": False}).response
    assert [(one["id"], [node["html"] for node in one["nodes"]]) for one in results["violations"]] == []
    assert {"color-contrast", "target-size"} <= {one["id"] for one in results["passes"]}


def test_tab_visits_every_control_in_order_and_leaves_the_page(show):
    page = show(render_run(red_run()))
    page.evaluate("""() => {
        window.controls = [...document.querySelectorAll('a, button, input, select, summary, [tabindex="0"]')]
            .filter(one => one.checkVisibility() && !one.disabled);
        window.visited = [];
        const isOutlined = one => getComputedStyle(one).outlineStyle !== 'none';
        addEventListener('focusin', ({target}) => visited.push(isOutlined(target) && target));
    }""")
    count = page.evaluate("controls.length")
    for _ in range(count + 1):
        page.keyboard.press("Tab")
    assert page.evaluate("visited.map(one => controls.indexOf(one))")[:count] == list(range(count))
    assert not has_focus(page, "#table *")


def test_the_keyboard_alone_gets_from_the_verdict_to_a_copied_command(show):
    summary = red_run()
    page = show(render_run(summary))
    tab_to(page, "#answer-wrong p a")
    follow(page, lambda: page.keyboard.press("Enter"))
    page.keyboard.press("Tab")
    page.keyboard.type("bias")
    tab_to(page, "th.name button")
    page.keyboard.press("Enter")
    assert titles(page) == ["wrong_tt: f32 TT 32x32x32 bias"]
    tab_to(page, ".opener")
    page.evaluate("window.cancelled = []; addEventListener('keydown', key => cancelled.push(key.defaultPrevented))")
    for key in ("Enter", "Space", "Space", "ArrowUp", "Control+c", "Shift+Tab", "Tab"):
        page.keyboard.press(key)
    assert set(page.evaluate("cancelled")) == {False}
    assert has_focus(page, ".opener[aria-expanded=true]")
    tab_to(page, ".story .copy")
    page.keyboard.press("Enter")
    case_id = next(one.case_id for one in summary.failures if one.case["bias"])
    assert page.evaluate("navigator.clipboard.readText()").startswith(f"farm repro {summary.run_id} {case_id} --kernel")
    assert has_focus(page, ".story .copy")


def test_a_plots_points_answer_the_arrow_keys_and_a_tap(show):
    summary = fleet_run()
    by_speed = [one.title for one in sorted(summary.results, key=lambda one: one.tflops)]
    page = show(render_run(summary), PHONE)
    tab_to(page, ".area")
    for key, place in (("ArrowRight", 0), ("ArrowRight", 1), ("End", -1), ("ArrowUp", -1), ("ArrowLeft", -2)):
        page.keyboard.press(key)
        assert page.inner_text(".readout a") == by_speed[place]
    page.keyboard.press("Tab")
    assert has_focus(page, ".readout a")
    page.locator(".area").scroll_into_view_if_needed()
    fastest = page.locator("circle").last.bounding_box()
    page.touchscreen.tap(fastest["x"] - 10, fastest["y"] + 15)  # a finger is never exact
    assert page.inner_text(".readout a") == by_speed[-1]
    follow(page, page.locator(".readout a").tap)
    assert (titles(page), page.is_visible(".story")) == ([by_speed[-1]], True)


def with_every_column():
    summary = SAMPLES["archs"]()
    summary = with_results(summary, *[{"calls": 1_234_567}] * len(summary.results))
    comparison = comparison_of(summary, *[(Change.INCOMPARABLE, 12.5)] * len(summary.results))
    return summary.model_copy(update={"comparison": comparison})


@pytest.mark.parametrize("sample", [*SAMPLES.values(), with_every_column], ids=[*SAMPLES, "every column"])
def test_nothing_is_cut_off_or_tiny_at_any_width(show, sample):
    page = unfolded(show(render_run(sample()), PHONE))
    heights = page.eval_on_selector_all("svg text", "all => all.map(one => one.getBoundingClientRect().height)")
    assert min(heights) >= 12
    for width in (320, 390, 761, 1050, 1200, 1280):
        page.set_viewport_size({"width": width, "height": 844})
        page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
        assert page.evaluate(CUT_OFF) == [], width


def test_a_compared_case_is_readable_on_a_phone(show):
    page = show(render_run(builds_run()), PHONE)
    for part in (".chart .what", ".chart .bar", "#table td.name"):
        assert page.locator(part).first.bounding_box()["width"] > 300
    assert page.locator("#table td.ratio", has_text="+74.0% (+50.0% to +160.0%)").is_visible()
    labels = [one.bounding_box() for one in page.locator(".scale").first.locator("span").all()]
    assert len(labels) > 2
    assert all(left["x"] + left["width"] < right["x"] for left, right in pairwise(labels))


@pytest.mark.parametrize("screen", [DESKTOP, PHONE], ids=["desktop", "phone"])
def test_the_navigation_never_covers_the_heading_that_it_jumps_to(show, screen):
    page = show(render_run(SAMPLES["archs"]()), screen)
    for link in page.locator("nav a").all()[1:]:
        follow(page, link.click)
        heading, bar = (
            page.locator(f"{link.get_attribute('href')} h2").bounding_box(),
            page.locator("nav").bounding_box(),
        )
        assert max(0, bar["y"] + bar["height"]) <= heading["y"] < 100


def test_without_javascript_only_the_table_is_missing(show):
    page = show(render_run(red_run()), java_script_enabled=False)
    assert all(map(page.is_visible, ("#group-1 code", "circle >> nth=0", "noscript p")))
    assert not any(map(page.is_visible, (".copy >> nth=0", "#filters")))
