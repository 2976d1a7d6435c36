"""Makes the README's picture from the product's own page: `python -m tools.readme_picture`. It needs Chromium."""

import subprocess
import sys
import tempfile
from pathlib import Path

from tools.browser import chromium

ROOT = Path(__file__).resolve().parent.parent
EXAMPLE = ROOT / "examples" / "limiter-deadlock"
PICTURE = ROOT / "docs" / "images" / "finding.png"
WIDTH = 900
# The picture ends with the wait-for graph. The steps that follow it would fill a second screen.
CROP = """(() => {
    document.querySelector('.trace').remove();
    const box = document.querySelector('main > section').getBoundingClientRect();
    return {x: 0, y: box.top - 12, width: innerWidth, height: box.height + 24};
})()"""


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        page = Path(folder) / "page.html"
        command = [sys.executable, "-m", "stallproof", "check", "models", "--format", "html", "--output", str(page)]
        if subprocess.run(command, cwd=EXAMPLE, check=False).returncode != 1:
            sys.exit("the example no longer has a finding")
        browser.open(page, width=WIDTH)
        PICTURE.parent.mkdir(exist_ok=True)
        PICTURE.write_bytes(browser.screenshot(**browser.value(CROP), scale=2))


if __name__ == "__main__":
    main()
