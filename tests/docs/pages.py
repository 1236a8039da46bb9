"""The manual's pages, and the blocks and tables in them."""

import re
from typing import NamedTuple

from tests.service.harness import ROOT

README, DOCS = ROOT / "README.md", ROOT / "docs"
PAGES = [README, *sorted(DOCS.glob("*.md"))]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```\n", re.MULTILINE | re.DOTALL)


class Block(NamedTuple):
    language: str
    text: str
    # The block that stands right below a command or a program, with no words between.
    output: Block | None = None


def parse_code_blocks(page):
    text, found, end = page.read_text("utf-8"), [], 0
    for fence in FENCE.finditer(text):
        follows_closely = found and not text[end : fence.start()].strip()
        if follows_closely and found[-1].language in ("sh", "python") and fence[1] in ("json", "text"):
            found[-1] = found[-1]._replace(output=Block(*fence.groups()))
        else:
            found.append(Block(*fence.groups()))
        end = fence.end()
    return found


def get_prose(page):
    return FENCE.sub("", page.read_text("utf-8"))


def parse_table_rows(page, first_heading):
    """The cells, without their backticks, of every table whose first column has that heading."""
    tables = re.findall(rf"^\| {first_heading} \|.*\n\|[-|]+\n((?:\|.*\n)+)", get_prose(page), re.MULTILINE)
    return [[cell.strip(" `") for cell in line.split("|")[1:-1]] for line in "".join(tables).splitlines()]
