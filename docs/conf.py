"""Sphinx's settings. The README is the front page, and its tables are the table of contents."""

import re

from sketchenv.version import __version__

project, release = "sketchenv", __version__
extensions = ["myst_parser"]
root_doc = "README"
include_patterns = ["README.md", "CHANGELOG.md", "docs/**.md"]
exclude_patterns = [".*", "build", "runs", "sketchenv", "tests"]  # so that they are not searched
myst_heading_anchors = 3  # GitHub's, so that one link serves both
html_theme = "furo"
html_title = "sketchenv"
html_static_path, html_css_files = ["site.css"], ["site.css"]
html_copy_source = html_show_copyright = False
smartquotes = False  # it would turn the two dashes of an option into one


def add_contents(app, page, source):
    """Add a hidden list of pages for each section of the README that has a table of them."""
    if page != root_doc:
        return
    for section in re.split(r"^#+ ", source[0], flags=re.M):
        caption = section.partition("\n")[0]
        if pages := re.findall(r"^\| \[[^]]+\]\(([^)]+)\.md\)", section, re.M):
            source[0] += "\n".join(["\n```{toctree}", ":hidden:", f":caption: {caption}", *pages, "```\n"])


def setup(app):
    app.connect("source-read", add_contents)
