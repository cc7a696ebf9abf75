"""Show the bundled model's card in the site.

The card ships inside the package. Pages link to it there, which works on a git host.
"""

import re
from pathlib import Path

from mkdocs.structure.files import File
from mkdocs.utils import get_relative_url

CARD = "src/ctsieve/model/bundled/lung-nodule/README.md"
CARD_PAGE = "reference/model-card.md"


def on_files(files, config):
    card = Path(config.config_file_path).parent / CARD
    files.append(File.generated(config, CARD_PAGE, abs_src_path=str(card)))


def on_page_markdown(markdown, page, **_):
    link = get_relative_url(CARD_PAGE, page.file.src_uri)
    return re.sub(rf"(\.\./)+{re.escape(CARD)}", link, markdown)
