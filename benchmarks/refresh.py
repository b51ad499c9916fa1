"""Run the scripts that the pages of `PAGES` name, and put their tables in place.

python benchmarks/refresh.py [regions svm ...]
"""

import re
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
PAGES = [HERE.parent / "docs" / "performance.md", HERE / "timings.md"]
BLOCK = re.compile(r"<!-- (\w+)\.py(.*?) -->\n.*?<!-- end -->", re.S)


def refresh(page: Path, block: str, name: str, options: str) -> None:
    command = [sys.executable, HERE / f"{name}.py", *options.split()]
    tables = subprocess.check_output(command, encoding="utf-8")
    print(tables, flush=True)
    new = f"<!-- {name}.py{options} -->\n{tables}\n<!-- end -->"
    page.write_text(page.read_text("utf-8").replace(block, new), "utf-8")


if __name__ == "__main__":
    for page in PAGES:
        for found in BLOCK.finditer(page.read_text("utf-8")):
            if found[1] in (sys.argv[1:] or [found[1]]):
                refresh(page, found[0], found[1], found[2])
