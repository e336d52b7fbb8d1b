import pytest
from playwright.sync_api import expect

FAILED = "yolo/reported/2.2.2/N1C2"
PHONE = {"width": 375, "height": 700}

# The text whose contrast with what lies behind it is under WCAG's 4.5.
FAINT_TEXT = """() => {
  const channels = (colour) => colour.match(/[\\d.]+/g).map(Number);
  const light = (colour) => channels(colour).slice(0, 3).map((value) => value / 255)
    .map((value) => (value <= 0.04045 ? value / 12.92 : ((value + 0.055) / 1.055) ** 2.4))
    .reduce((sum, value, index) => sum + value * [0.2126, 0.7152, 0.0722][index], 0.05);
  const behind = (element) => {
    const colour = getComputedStyle(element).backgroundColor;
    return channels(colour)[3] === 0 ? behind(element.parentElement) : colour;
  };
  return [...document.querySelectorAll("body *")].filter((element) => {
    const texts = [...element.childNodes].filter((node) => node.nodeType === 3 && node.data.trim());
    if (!texts.length || !element.checkVisibility()) return false;
    const style = getComputedStyle(element);
    const ratio = light(element instanceof SVGElement ? style.fill : style.color) / light(behind(element));
    return Math.max(ratio, 1 / ratio) < 4.5;
  }).map((element) => element.textContent);
}"""

# Together, because Playwright keeps an event loop running until its fixture ends.
pytestmark = pytest.mark.xdist_group("browser")


def square(page, id):
    return page.locator(f'[id="at:{id}"]')


def test_the_first_screen_answers_what_where_and_what_not(visit):
    page = visit()
    for words in ("1 unexpected result", "Ran on CPU: 2 cores", "2.2.2 → 3.3.1", "1 skipped on 2.1.2"):
        expect(page.get_by_text(words).first).to_be_in_viewport()


@pytest.mark.parametrize("scripts", [True, False])
def test_a_cell_opens_closes_and_leads_to_its_kernel(visit, scripts):
    page = visit(java_script_enabled=scripts)
    expect(page.locator("#matrix-filters")).to_be_visible(visible=scripts)
    square(page, FAILED).click()
    expect(page.get_by_role("dialog")).to_contain_text("No kernel for this device")
    page.get_by_role("link", name="Close").click()
    expect(page.get_by_role("dialog")).to_have_count(0)
    expect(square(page, FAILED)).to_be_in_viewport()
    square(page, FAILED).click()
    page.get_by_role("dialog").get_by_role("link", name="sync_batch_norm").click()
    row = page.locator("tr:target")
    expect(row).to_be_in_viewport(ratio=0.9)
    expect(row.locator("td")).to_have_text(["none", "f32", "not in this build"])


def test_a_link_opens_the_logs_side_by_side_at_the_error_and_as_text(visit):
    page = visit(f"#{FAILED}", viewport={"width": 1280, "height": 1000})
    logs = page.get_by_role("dialog").locator(".log")
    left, right = logs.nth(0).bounding_box(), logs.nth(1).bounding_box()
    assert abs(left["y"] - right["y"]) < 4 and left["x"] + left["width"] < right["x"]
    expect(logs.locator("mark").first).to_be_in_viewport()
    expect(logs.first).to_contain_text("</pre><script>")
    assert page.title() != "ran"


def test_a_cell_with_an_odd_name_has_a_link_of_its_own(visit):
    link = visit().locator(".cell.surprise").get_attribute("href")
    expect(visit(link).get_by_role("dialog")).to_contain_text("我的 bug#1 / main")


def test_the_keyboard_opens_a_cell_stays_in_it_and_comes_back(visit):
    page = visit()
    square(page, FAILED).focus()
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog")).to_be_focused()
    for _ in range(20):
        page.keyboard.press("Tab")
        assert not page.evaluate("document.activeElement.closest('main') !== null")
    page.keyboard.press("Escape")
    expect(page.get_by_role("dialog")).to_have_count(0)
    expect(square(page, FAILED)).to_be_focused()


def test_filters(visit):
    page = visit()
    lines = page.locator(".line:visible > th")
    page.get_by_label("Changes only").check()
    expect(lines).to_contain_text(["main"])
    expect(lines).to_have_count(1)
    page.get_by_label("Changes only").uncheck()
    page.locator("#outcome").select_option("skipped")
    expect(lines).to_have_text(["reported N1C2"])
    page.locator("#outcome").select_option("")
    page.locator("#case").select_option(label="yolo")
    expect(lines).to_have_count(2)
    page.locator("#text").fill("SYNC_batch kernel")
    expect(lines).to_have_text(["reported N1C2"])
    page.locator("#text").fill("nonesuch")
    expect(page.get_by_text("No row matches")).to_be_visible()


def test_the_kernel_search_gives_way_to_a_cells_link(visit):
    page = visit()
    rows = page.locator(".kernels tbody tr:not([hidden]) th")
    page.get_by_label("Added or dropped only").check()
    expect(rows).to_have_text(["new"])
    page.get_by_label("Added or dropped only").uncheck()
    page.get_by_label("Find an op").fill("op_299")
    expect(rows).to_have_text(["op_299"])
    square(page, FAILED).click()
    page.get_by_role("dialog").get_by_role("link", name="sync_batch_norm").click()
    expect(page.locator("tr:target")).to_be_in_viewport()


def test_a_command_can_be_copied(visit):
    page = visit(f"#{FAILED}", permissions=["clipboard-read", "clipboard-write"])
    page.get_by_role("button", name="Copy").first.click()
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    assert page.evaluate("navigator.clipboard.readText()") == "paddle-matrix run yolo"


def test_the_page_carries_its_own_csv(visit, reports):
    page = visit()
    with page.expect_download() as download:
        page.get_by_role("link", name="Download CSV").click()
    assert download.value.path().read_bytes() == reports["en"].with_name("results.csv").read_bytes()


@pytest.mark.parametrize("lang", ["en", "zh"])
def test_a_phone_needs_no_sideways_scrolling_outside_the_tables(visit, lang):
    page = visit(f"#{FAILED}", lang, viewport=PHONE)
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
    assert page.get_by_role("dialog").evaluate("dialog => dialog.scrollWidth") == PHONE["width"]


@pytest.mark.parametrize("theme", ["light", "dark"])
def test_all_text_has_contrast_in_plots_too(visit, theme):
    page = visit(f"#{FAILED}", color_scheme=theme)
    assert page.locator("svg text").count() > 0
    assert page.evaluate(FAINT_TEXT) == []


def test_the_chinese_page_translates_causes_and_remedies(visit):
    page = visit(f"#{FAILED}", "zh")
    expect(page.locator("html")).to_have_attribute("lang", "zh-CN")
    expect(page.get_by_role("dialog")).to_contain_text("处理建议算子 sync_batch_norm")
