"""HTML for notebooks, in which a user's text stays text."""

from html import escape


def preformatted(text: str) -> str:
    # The class keeps MathJax from reading `$slot … $slot` as a formula.
    return f'<pre class="tex2jax_ignore mathjax_ignore">{escape(text)}</pre>'


def framed(page: str) -> str:
    """A whole page, in a frame that keeps its styles from the notebook and runs no script."""
    style = "width: 100%; height: 40em; border: none"
    return f'<iframe sandbox srcdoc="{escape(page)}" style="{style}"></iframe>'
