"""A Markdown extension that typesets formulas as MathML while the site is built.

Browsers draw MathML by themselves, so the site needs no script and no network for its formulas.
"""

from latex2mathml.converter import convert
from markdown.extensions import Extension
from markdown.treeprocessors import Treeprocessor


class Typesetter(Treeprocessor):
    """Replaces the LaTeX in each element that pymdownx.arithmatex has marked as a formula."""

    def run(self, root):
        for element in root.iterfind(".//*[@class='arithmatex']"):
            latex = element.text[2:-2]  # Arithmatex wraps it in \( \) or \[ \].
            mathml = convert(latex, display="block" if element.tag == "div" else "inline")
            if ">\\" in mathml:  # The converter passes a command that it does not know through.
                raise ValueError(f"The formula {latex!r} has an unknown command.")
            # As in LaTeX, a bar grows only after \left or \right, whose tags have attributes.
            for bar in ("&#x0007C;", "&#x02016;"):
                mathml = mathml.replace(f"<mo>{bar}", f'<mo stretchy="false">{bar}')
            element.text = self.md.htmlStash.store(mathml)
            element.set("class", "formula")


class MathML(Extension):
    def extendMarkdown(self, md):
        # Inline formulas are marked at priority 20, and the table of contents is made at 5.
        md.treeprocessors.register(Typesetter(md), "mathml", 15)


def makeExtension(**config):
    return MathML(**config)
