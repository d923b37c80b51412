"""A MkDocs hook that turns LaTeX into MathML, which browsers draw without a script or a network."""

import re
from html import unescape
from typing import Any

from math_core import LatexError, LatexToMathML
from mkdocs.plugins import get_plugin_logger
from mkdocs.structure.pages import Page

# How pymdownx.arithmatex marks a formula: a span for $...$ and a div for $$...$$.
FORMULA = re.compile(r'<(span|div) class="arithmatex">\\[(\[](.*?)\\[)\]]</\1>', re.DOTALL)

converter, log = LatexToMathML(), get_plugin_logger("mathml")


def on_page_content(html: str, page: Page, **_: Any) -> str:
    def convert(formula: re.Match[str]) -> str:
        tag, latex = formula[1], unescape(formula[2])
        try:
            mathml = converter.convert_with_local_state(latex, displaystyle=tag == "div")
        except LatexError as error:
            log.warning("%s: %s", page.file.src_uri, error)  # This fails a strict build.
            return formula[0]
        return f'<{tag} class="formula">{mathml}</{tag}>'

    # In a narrow column, a spread stays on one line with its sign.
    return FORMULA.sub(convert, html).replace("± ", "±\N{NO-BREAK SPACE}")
