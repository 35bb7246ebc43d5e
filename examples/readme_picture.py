"""Draws the README's picture, from the demo's report: python examples/readme_picture.py docs/report.png

It needs Playwright and Chromium.
"""

import io
import shutil
import sys

from PIL import Image
from playwright.sync_api import sync_playwright

from recausal.training.demo import demo

OFFLINE = [
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
# The conclusion, the table, and two of the plots side by side.
COMPACT = """
body { padding: 1.5rem 2rem; } main, main .recausal { max-width: none; } main .recausal table { width: 100%; }
.recausal :is(h2, figure:nth-of-type(2)), .recausal p:not(.conclusion) { display: none; }
main .recausal figure { margin: 1rem 0 0; }
.recausal figure:has(svg) { display: inline-block; width: 49%; vertical-align: top; }
"""


def draw(html: str) -> Image.Image:
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE)
        page = browser.new_page(viewport={"width": 960, "height": 400}, device_scale_factor=1.5, offline=True)
        page.set_content(html)
        page.add_style_tag(content=COMPACT)
        shot = page.screenshot(full_page=True)
    return Image.open(io.BytesIO(shot)).convert("RGB").quantize(128)


if __name__ == "__main__":
    draw(demo().to_html()).save(sys.argv[1], optimize=True)
