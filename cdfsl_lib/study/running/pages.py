"""Executed notebooks as web pages that need neither Jupyter nor a network."""

import base64
import html
import io
import re
from pathlib import Path

import nbformat
from bs4 import BeautifulSoup
from latex2mathml.converter import convert
from PIL import Image

from cdfsl_lib import store

FINDINGS, REPORT = "99_findings", "report.html"
EQUATION = re.compile(r"\$\$(.+?)\$\$|\$(.+?)\$", re.DOTALL)
PAGE = """<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title><style>{style}</style>
<body>{body}</body></html>
"""


def publish(folder: Path) -> None:
    """Render each notebook that is newer than its page into `pages/`, and the findings as the report."""
    notebooks = [path for path in sorted(folder.glob("[0-9]*.ipynb")) if not path.stem.endswith(".failed")]
    has_report, names = (folder / f"{FINDINGS}.ipynb").exists(), [path.stem for path in notebooks]
    for path in notebooks:
        page = folder / "pages" / f"{path.stem}.html"
        if path.stem != FINDINGS and (not page.exists() or page.stat().st_mtime <= path.stat().st_mtime):
            _write(page, render(path, with_code=True))
    if has_report:
        body = render(folder / f"{FINDINGS}.ipynb", with_code=False)
        for link in body.select('a[href$=".ipynb"]'):
            if (name := str(link["href"]).removesuffix(".ipynb")) in names:
                link["href"] = f"pages/{name}.html"
            else:
                link.unwrap()
        items = (html.escape(name) for name in names if name != FINDINGS)
        index = "".join(f'<li><a href="pages/{name}.html">{name}</a></li>' for name in items)
        body.append(BeautifulSoup(f"<h2>The notebooks</h2><ul>{index}</ul>", "html.parser"))
        _write(folder / REPORT, body)


def render(path: Path, with_code: bool) -> BeautifulSoup:
    from nbconvert import HTMLExporter  # slow to import

    exporter = HTMLExporter(template_name="basic", exclude_input=not with_code, exclude_anchor_links=True)
    exporter.exclude_input_prompt = exporter.exclude_output_prompt = True
    body = BeautifulSoup(exporter.from_notebook_node(nbformat.read(path, 4))[0], "html.parser")
    for text in [text for cell in body.select(".text_cell_render") for text in cell.find_all(string=EQUATION)]:
        if not text.find_parent(["code", "pre"]):
            text.replace_with(BeautifulSoup(_with_mathml(str(text)), "html.parser"))
    for picture in body.select('img[src^="data:image/png"]'):
        picture["src"] = _as_webp(str(picture["src"]))
    return body


def _with_mathml(text: str) -> str:
    """Browsers draw MathML themselves. MathJax would have to be fetched."""
    parts, end = [], 0
    for match in EQUATION.finditer(text):
        latex = re.sub(r"\\tag\{(.*?)\}", r"\\qquad\\text{(\1)}", match[1] or match[2])
        parts += [html.escape(text[end : match.start()]), convert(latex, display="block" if match[1] else "inline")]
        end = match.end()
    return "".join([*parts, html.escape(text[end:])])


def _as_webp(source: str) -> str:
    """A third of the size."""
    Image.open(io.BytesIO(base64.b64decode(source.partition(",")[2]))).save(smaller := io.BytesIO(), "WEBP", quality=85)
    return f"data:image/webp;base64,{base64.b64encode(smaller.getvalue()).decode()}"


def _write(path: Path, body: BeautifulSoup) -> None:
    title, style = body.h1.get_text() if body.h1 else path.stem, Path(__file__).with_suffix(".css").read_text("utf-8")
    with store.atomic(path) as scratch:
        scratch.write_text(PAGE.format(title=html.escape(title), style=style, body=body), "utf-8")
