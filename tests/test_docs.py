"""The manual's `sh` and `python` blocks run, page by page, in an empty folder."""

import os
import pkgutil
import re
import subprocess
import sys
from pathlib import Path

import pytest

import ctsieve
from ctsieve.recipe import method_names

ROOT = Path(__file__).resolve().parents[1]
DOCS = ROOT / "docs"
MANUAL = sorted(DOCS.rglob("*.md"))
PAGES = [*sorted(ROOT.glob("*.md")), ROOT / "benchmarks/README.md", *MANUAL]
BLOCK = re.compile(r"^```(sh|python)\n(.*?)^```", re.MULTILINE | re.DOTALL)
LINK = re.compile(r"\]\((?!https?:)([^)#]+)")


def text_of(page):
    return page.read_text(encoding="utf-8")


def linked_from(page):
    return {(page.parent / link).resolve() for link in LINK.findall(text_of(page))}


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if BLOCK.search(text_of(page))],
    ids=lambda page: page.relative_to(ROOT).as_posix(),
)
def test_the_commands_of_a_page_run(page, tmp_path):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    for language, code in BLOCK.findall(text_of(page)):
        shell = ["bash", "-euo", "pipefail"] if language == "sh" else [sys.executable]
        done = subprocess.run(
            [*shell, "-c", code],
            cwd=tmp_path,
            env=os.environ | {"PATH": path},
            capture_output=True,
            text=True,
            check=False,
        )
        assert done.returncode == 0, f"{code}\n{done.stderr}"


def test_links_lead_somewhere():
    for page in PAGES:
        assert [target for target in linked_from(page) if not target.exists()] == [], page


def test_the_readme_lists_every_page():
    assert set(MANUAL) - linked_from(ROOT / "README.md") == set()


def test_the_manual_names_every_recipe_and_field():
    page = text_of(DOCS / "reference/recipes.md")
    cells = " ".join(line.split("|")[1] for line in page.splitlines() if line.startswith("|"))
    names = (*ctsieve.Recipe.model_fields, *method_names())
    assert [name for name in names if f"`{name}`" not in cells] == []


def test_the_api_reference_has_every_export_and_its_paths_import():
    listed = re.findall(r"^::: (\S+)", text_of(DOCS / "reference/api.md"), re.MULTILINE)
    exports = {f"ctsieve.{name}" for name in ctsieve.__all__ if name != "__version__"}
    assert exports - set(listed) == set()
    for path in listed:
        assert callable(pkgutil.resolve_name(":".join(path.rsplit(".", 1)))), path
