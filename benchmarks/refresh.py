"""Run the scripts that docs/performance.md names, and put their tables in place.

python benchmarks/refresh.py [regions svm ...]
"""

import re
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
PAGE = HERE.parent / "docs" / "performance.md"
BLOCK = re.compile(r"<!-- (\w+)\.py(.*?) -->\n(.*?)<!-- end -->", re.S)


def refresh(name: str, options: str) -> None:
    command = [sys.executable, HERE / f"{name}.py", *options.split()]
    tables = subprocess.check_output(command, encoding="utf-8")
    print(tables, flush=True)

    def replaced(block: re.Match[str]) -> str:
        return (
            f"<!-- {name}.py{options} -->\n{tables}\n<!-- end -->" if block[1] == name else block[0]
        )

    PAGE.write_text(BLOCK.sub(replaced, PAGE.read_text("utf-8")), "utf-8")


if __name__ == "__main__":
    scripts = {name: options for name, options, _ in BLOCK.findall(PAGE.read_text("utf-8"))}
    for name in sys.argv[1:] or scripts:
        refresh(name, scripts[name])
