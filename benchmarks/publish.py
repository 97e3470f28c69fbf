"""Writes the tables of docs/benchmarks.md from the scripts that their sections name.

    MOL_DATA=... python benchmarks/publish.py "Real records" Totals

With no heading given, it runs every section's script, which takes hours.
"""

import re
import subprocess
import sys

from harness import ROOT

PAGE = ROOT / "docs" / "benchmarks.md"
TABLE = re.compile(r"(?m)(?:^\|.*\n)+")


def refreshed(section):
    """The section with its tables replaced by those that its first command prints, in order."""
    command = re.search(r"`python (benchmarks/[^`]+)`", section)
    if not command or (sys.argv[1:] and section.splitlines()[0].strip("# ") not in sys.argv):
        return section
    printed = subprocess.check_output([sys.executable, *command[1].split()], cwd=ROOT, text=True)
    tables = iter(TABLE.findall(printed))
    return TABLE.sub(lambda old: next(tables, old[0]), section)


if __name__ == "__main__":
    sections = re.split(r"(?m)^(?=##+ )", PAGE.read_text("utf-8"))
    PAGE.write_text("".join(map(refreshed, sections)), "utf-8")
