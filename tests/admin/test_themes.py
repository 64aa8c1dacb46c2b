"""What the templates and styles may rely on. The browser tests use the pages under each theme."""

import re
from importlib.util import find_spec
from pathlib import Path

import pytest


def folder(package, name="templates"):
    return Path(find_spec(package).origin).parent / name


OURS, STOCK = folder("django_quartz"), folder("django.contrib.admin")
TEMPLATES = sorted(OURS.rglob("*.html"))


def outer_blocks(source):
    """Those that replace a parent's. A block inside another may be a new one."""
    names, depth = set(), 0
    for end, name in re.findall(r"{%\s*(end)?block\b\s*([\w-]*)\s*%}", source):
        if not end and not depth:
            names.add(name)
        depth += -1 if end else 1
    return names


def inherited_blocks(source, folders):
    if not (parent := re.search(r"""{%\s*extends\s+["'](.+?)["']""", source)):
        return set()
    source = next(path for base in folders if (path := base / parent[1]).exists()).read_text()
    return set(re.findall(r"{%\s*block\s+([\w-]+)", source)) | inherited_blocks(source, folders)


@pytest.mark.parametrize("theme", ["django.contrib.admin", "unfold", "jazzmin", "grappelli"])
def test_the_templates_fill_only_blocks_that_the_theme_has(theme):
    folders = (OURS, folder(theme), STOCK)
    children = {path: source for path in TEMPLATES if "{% extends" in (source := path.read_text())}

    lacking = [
        f"{path.relative_to(OURS)}: {name}"
        for path, source in children.items()
        for name in outer_blocks(source) - inherited_blocks(source, folders)
    ]

    assert children
    assert lacking == []


def test_no_template_includes_one_whose_markup_a_theme_changes():
    included = {name for path in TEMPLATES for name in re.findall(r'include "(.+?)"', path.read_text())}

    assert {name.rpartition("django_quartz/")[0] for name in included} == {"admin/"}


def test_styles_and_scripts_start_from_our_own_frame_and_variables():
    texts = {path.name: path.read_text() for path in folder("django_quartz", "static").rglob("*.*")}
    everything = "".join(texts.values())

    # Only some themes have #content. Every page of ours has #quartz.
    assert [name for name, text in texts.items() if "#content" in text and name != "frame.css"] == []
    assert set(re.findall(r"var\((--[\w-]+)\)", everything)) <= set(re.findall(r"(--[\w-]+):", everything))
