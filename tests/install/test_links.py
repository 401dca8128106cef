"""The links of the manual, and the places in it that the product points to."""

import re
import subprocess
from pathlib import Path

SOURCE = Path(__file__).parents[2]
PAGES = [*SOURCE.glob("*.md"), *SOURCE.glob("docs/*.md")]


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)


def exists(folder, link):
    name, _, anchor = link.partition("#")
    path = folder / name
    if not anchor or not path.exists():
        return path.exists()
    headings = re.findall(r"^#+ (.*)", prose(path), re.M)
    return anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_every_link_leads_somewhere():
    links = [
        (page, link) for page in PAGES for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose(page))
    ]
    assert links
    assert [
        f"{page.name}: {link}"
        for page, link in links
        if not exists(page.parent, page.name + link if link.startswith("#") else link)
    ] == []


def test_every_page_that_the_sources_name_exists():
    folders = ["client", "common", "daemon", "deploy", "examples", "proto", "tools", "topology", "transports"]
    search = ["grep", "-rIohE", r"docs/[a-z-]+\.md(#[a-z0-9-]+)?", *folders]
    links = set(subprocess.check_output(search, cwd=SOURCE, text=True).split())
    assert [link for link in links if not exists(SOURCE, link)] == []
