"""A result as one compact table: in the terminal, in a notebook and in LaTeX."""

import html
from collections.abc import Sequence

import numpy as np
import pandas as pd

from biaslab._core.errors import printable

MOST_ROWS = 60  # in a notebook, beyond which the middle is left out
# LaTeX's default font would print these as other characters, and pandas leaves them.
UNESCAPED = {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}


class Tabulated:
    """For a result that has a `compact` table, and perhaps `warnings`."""

    def compact(self) -> pd.DataFrame:
        """The table that is printed, with every cell as text."""
        raise NotImplementedError

    @property
    def heading(self) -> str:
        return ""

    @property
    def notes(self) -> Sequence[str]:
        """Sentences on how to read the table."""
        return ()

    def to_latex(self, caption: str | None = None, label: str | None = None) -> str:
        """The compact table for a paper, which needs booktabs. The caption is LaTeX of your own.

        With a caption or a label it is a whole float, with the notes and warnings beneath.
        """
        table = self.compact()
        styled = table.style.hide().format(escape="latex").format_index(escape="latex", axis=1)
        body = styled.to_latex(column_format="r" * table.shape[1], hrules=True)
        body = body.translate(str.maketrans(UNESCAPED))
        # A row that began with a bracket or a star would be read as an argument of the last break.
        body = body.replace("\n[", "\n{[}").replace("\n*", "\n{*}")
        if caption is None and label is None:
            return body
        if self._sentences:
            text = pd.DataFrame([printable(" ".join(self._sentences))]).style.format(escape="latex")
            notes = text.hide().hide(axis=1).to_string().strip().translate(str.maketrans(UNESCAPED))
            body += f"\\par\\smallskip{{\\footnotesize {notes}}}\n"
        extras = {"caption": caption, "label": label}
        lines = "".join(f"\\{name}{{{text}}}\n" for name, text in extras.items() if text)
        return f"\\begin{{table}}\n\\centering\n{lines}{body}\\end{{table}}\n"

    @property
    def _sentences(self) -> list[str]:
        return [*self.notes, *getattr(self, "warnings", ())]

    def __repr__(self) -> str:
        table = self.compact().map(printable).to_string(index=False)
        heading = [printable(self.heading)] * bool(self.heading)
        return "\n".join([*heading, table, *map(printable, self._sentences)])

    def _repr_html_(self) -> str:
        def paragraphs(sentences: Sequence[str]) -> str:
            return "".join(f"<p>{html.escape(text)}</p>" for text in sentences if text)

        table = self.compact().to_html(index=False, border=0, max_rows=MOST_ROWS)
        parts = paragraphs([self.heading]) + table + paragraphs(self._sentences)
        return f'<div class="tex2jax_ignore mathjax_ignore">{parts}</div>'


def figure(value: float, negligible: float = 1e-9) -> str:
    """To three decimals, or to two digits where those would hide more than a `negligible` size."""
    if pd.isna(value):
        return "-"
    return f"{value:z.3f}" if not negligible < abs(value) < 5e-4 else f"{value:.1e}"


def with_error(rows: pd.DataFrame, name: str) -> list[str]:
    """A column's values, each with its Monte Carlo error in brackets."""
    return [
        "-" if pd.isna(value) else f"{value:z.3f}" + (f" ({error:.3f})" if error >= 0 else "")
        for value, error in zip(rows[name], rows[f"{name}_mcse"], strict=True)
    ]


def setting_text(value: object) -> str:
    """A parameter or an option as it was given. One without a value is drawn for each table."""
    if isinstance(value, list):
        return f"[{', '.join(map(setting_text, value))}]"
    if value is None or (isinstance(value, float) and np.isnan(value)):
        return "drawn"
    return f"{value:z.12g}" if isinstance(value, float) else str(value)
