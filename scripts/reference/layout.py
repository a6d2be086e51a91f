"""What the generated pages share: Markdown's tables, and the reading of docstrings."""

import inspect
import re
from pathlib import Path

from docstring_parser import google

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"


def table(header, rows):
    def line(cells):
        return "| " + " | ".join(one_line(cell).replace("|", r"\|") for cell in cells) + " |"

    rows = list(rows)
    return "\n".join([line(header), "|" + "---|" * len(header), *map(line, rows)]) if rows else ""


def one_line(text):
    return " ".join(str(text).split())


def code(value):
    """A value as it is typed in Python."""
    return f'`"{value}"`' if isinstance(value, str) else f"`{value}`"


def link(heading):
    """To a heading of the same page, by GitHub's rule for anchors."""
    anchor = re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
    return f"[{heading}](#{anchor})"


def parsed(text):
    """A docstring's parts. An example at its end is left out: the doctests run it."""
    return google.parse(inspect.cleandoc(text).partition("\n>>> ")[0])


def paragraphs(docstring):
    gap = "\n\n" if docstring.blank_after_short_description else "\n"
    text = f"{docstring.short_description}{gap}{docstring.long_description or ''}"
    return [paragraph for paragraph in text.strip().split("\n\n") if paragraph]


def described(docstring, kind):
    """The descriptions under Args, for the kind "param", or under Attributes, for "attribute"."""
    return {each.arg_name: each.description for each in docstring.params if each.args[0] == kind}


def options_table(model, defaults=(), beyond=None):
    """The options of a `model`, but for those that it has unchanged from the one that it goes `beyond`."""
    rows, served = [], model.served()
    for name, field in model.model_fields.items():
        assert field.description, f"the option {name} of {model.__name__} has no docstring"
        inherited = beyond.model_fields.get(name) if beyond else None
        if not field.exclude and (not inherited or inherited.description != field.description):
            default = dict(defaults).get(name, field.default)
            rows.append(
                [f"`{name}`", "" if default is None else code(default), field.description, "yes" * (name in served)]
            )
    header = ["Option", "Default", "Meaning", "Served"] if served else ["Option", "Default", "Meaning"]
    return table(header, [row[: len(header)] for row in rows])
