"""MkDocs hooks that add the pages which are made at build time. They need `oneflow` importable."""

from pathlib import Path
from typing import Any

import api_pages
import public_api
from mkdocs.structure.files import File

ROOT = Path(__file__).resolve().parents[2]


def on_config(config: Any) -> None:
    pages = next(tab["API reference"] for tab in config.nav if "API reference" in tab)
    pages += [{title: f"reference/{title}.md"} for title in public_api.PAGES]


def on_files(files: Any, config: Any) -> None:
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    made = {
        "index.md": readme.replace("](docs/", "](").replace("](LICENSE)", "](LICENSE.txt)"),
        "LICENSE.txt": (ROOT / "LICENSE").read_text(encoding="utf-8"),
        **{f"reference/{title}.md": api_pages.page(title) for title in public_api.PAGES},
    }
    for path, content in made.items():
        files.append(File.generated(config, path, content=content))


def on_page_markdown(markdown: str, page: Any, **unused: Any) -> str:
    if page.file.src_uri == "reference.md":
        return f"{markdown}\n{api_pages.contents()}"
    return markdown
