"""Opens audits in Chromium, and reads their workbooks. With a second argument, saves a picture of the page there."""

import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import openpyxl
from playwright.sync_api import Page, expect, sync_playwright

SAMPLES = Path(__file__).resolve().parent.parent / "samples"
MARKUP = "=1+1</script><img src=x onerror=alert(1)>"
MAPPINGS = 5000
# Seconds for any one step with that many, on a machine that may be busy.
PATIENCE = 3.0


def show(page: Page, exports: Path, out: Path) -> float:
    subprocess.run([sys.argv[1], "audit", exports, "--out", out], capture_output=True, check=True)
    start = time.perf_counter()
    page.goto((out / "index.html").as_uri())
    expect(page.locator("h1")).to_have_text("Overview")
    return time.perf_counter() - start


def samples(page: Page, root: Path) -> None:
    show(page, SAMPLES, root / "samples")
    for number in range(page.locator("nav a").count()):
        entry = page.locator("nav a").nth(number)
        entry.click()
        expect(entry).to_have_attribute("aria-current", "page")

    # From here on, only the keyboard.
    page.keyboard.press("/")
    page.keyboard.type("m_dim_cust")
    page.keyboard.press("Enter")
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_contain_text("m_dim_customer")
    page.locator(".node.chosen").press("ArrowLeft")
    page.keyboard.press("Enter")
    expect(page.locator("#instance h2")).to_contain_text("EXP_VERSION")
    page.locator("#instance").get_by_role("button", name="CITY", exact=True).press("Enter")
    expect(page.locator("#lineage ul").first).to_have_text("customers.CITY")
    expect(page.locator(".node.value", has_text="SQ_customers")).to_be_visible()
    expect(page.locator(".node.off", has_text="LAST_KEY")).to_be_visible()
    if len(sys.argv) > 2:
        page.screenshot(path=sys.argv[2])
    page.keyboard.press("Escape")
    expect(page.locator(".node.value")).to_have_count(0)

    page.locator("main").get_by_role("link", name="wf_dim_customer").first.press("Enter")
    expect(page.locator("#instance")).to_contain_text("Runs the mapping m_dim_customer")
    page.locator("#search").fill("isnull(old_key) or")
    page.get_by_role("link", name="FIL_CHANGED").click()
    expect(page.locator("#instance")).to_contain_text("Filter Condition")


def text_stays_text(page: Page, root: Path) -> None:
    export = (SAMPLES / "before-and-after" / "after.xml").read_text()
    escaped = MARKUP.replace("<", "&lt;")
    for name in ("agg_customers", "m_orders", "VOID"):
        assert name in export
        export = export.replace(name, escaped + name)
    (root / "odd.xml").write_text(export)
    show(page, root / "odd.xml", root / "odd")
    page.locator("#search").fill(MARKUP + "VOID")
    page.keyboard.press("Enter")
    page.locator("tbody a").first.click()
    expect(page.locator("h1")).to_contain_text(MARKUP)
    expect(page.locator("#instance")).to_contain_text(MARKUP)
    expect(page.locator("img")).to_have_count(0)
    book = openpyxl.load_workbook(root / "odd" / "audit.xlsx")
    assert {cell.data_type for sheet in book for row in sheet.rows for cell in row} == {"s", "n"}
    assert str(book["Mappings"]["B2"].value).startswith(MARKUP)


def many(page: Page, root: Path) -> None:
    export = (SAMPLES / "before-and-after" / "after.xml").read_text()
    start, end = export.index("<SOURCE "), export.index("</FOLDER>")
    (root / "many").mkdir()
    for file in range(0, MAPPINGS, 50):
        jobs = (export[start:end].replace('orders"', f'orders_{job}"') for job in range(file, file + 50))
        (root / "many" / f"{file}.xml").write_text(export[:start] + "".join(jobs) + export[end:])
    times = {"open": show(page, root / "many", root / "large")}
    expect(page.locator(".card").first).to_contain_text(f"{MAPPINGS:,}")
    for address in ("mappings", "findings", "order", "duplicates", "mapping/4999", "search/amount", "search/absent"):
        drawn = "a => { const t = performance.now(); history.pushState(0, '', a); show(); document.body.offsetHeight;"
        times[address] = page.evaluate(drawn + "return (performance.now() - t) / 1000; }", f"#{address}")
    print(f"With {MAPPINGS} mappings:", ", ".join(f"{name} {seconds:.2f} s" for name, seconds in times.items()))
    assert max(times.values()) < PATIENCE


with sync_playwright() as playwright, tempfile.TemporaryDirectory() as directory:
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
    opened = browser.new_page(viewport={"width": 1280, "height": 720}, offline=True)
    faults: list[str] = []
    opened.on("pageerror", lambda error: faults.append(str(error)))
    opened.on("console", lambda message: faults.append(message.text))
    opened.on("request", lambda request: None if "/index.html" in request.url else faults.append(request.url))
    for check in (samples, text_stays_text, many):
        check(opened, Path(directory))
    assert not faults, faults
    print("The audit's page works in Chromium.")
