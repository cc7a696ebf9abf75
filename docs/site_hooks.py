"""Build the site's home page and menu from the README, and show the bundled model's card.

Pages link to files where they lie in the repository, which works on a git host.
"""

import posixpath
import re
from pathlib import Path

from mkdocs.structure.files import File
from mkdocs.utils import get_relative_url

ROOT = Path(__file__).resolve().parents[1]
BORROWED = {
    "README.md": "index.md",
    "src/ctsieve/model/bundled/lung-nodule/README.md": "model-card.md",
}
LINK = re.compile(r"\[([^][]*)\]\((?!https?:)([^)#]+)(#[^)]*)?\)")


def in_site(path):
    """Where a file of the repository lies in the site, or None if it is no part of it."""
    return path.removeprefix("docs/") if path.startswith("docs/") else BORROWED.get(path)


def on_config(config):
    config.nav = [{"Home": "index.md"}]
    manual = (ROOT / "README.md").read_text("utf-8").partition("\n## Manual\n")[2]
    for part, pages in re.findall(r"^\| (.+?) \| (\[.+) \|$", manual, re.MULTILINE):
        entries = [{title: in_site(path)} for title, path, _ in LINK.findall(pages)]
        config.nav.append({part: entries})


def on_files(files, config):
    for path, page in BORROWED.items():
        files.append(File.generated(config, page, abs_src_path=str(ROOT / path)))


def on_page_markdown(markdown, page, **_):
    folder = Path(page.file.abs_src_path).resolve().parent.relative_to(ROOT).as_posix()

    def relinked(link):
        text, path, anchor = link.groups("")
        target = in_site(posixpath.normpath(posixpath.join(folder, path)))
        if target is None:
            return text
        return f"[{text}]({get_relative_url(target, page.file.src_uri)}{anchor})"

    return LINK.sub(relinked, markdown)
