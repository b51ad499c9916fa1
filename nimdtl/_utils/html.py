"""Self-contained HTML pages, which open in a browser and show in a notebook."""

import base64
import html
import io
import tempfile
import webbrowser
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jinja2

from nimdtl._utils.files import PathLike, atomic_path

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False)
class Report:
    """A page with the methods of nilearn's reports."""

    html: str

    def __str__(self) -> str:
        return self.html

    def _repr_html_(self) -> str:
        # The frame keeps the page's styles out of the notebook.
        page = html.escape(self.html)
        return f'<iframe srcdoc="{page}" style="width:100%;height:800px;border:0"></iframe>'

    def save_as_html(self, file_name: PathLike) -> None:
        """Write the page to a file."""
        with atomic_path(file_name) as draft:
            draft.write_text(self.html, encoding="utf-8")

    def open_in_browser(self) -> None:
        """Show the page in the default browser."""
        path = Path(tempfile.mkdtemp()) / "report.html"
        self.save_as_html(path)
        webbrowser.open(path.as_uri())


def lay_out(figure: "Figure") -> "Figure":
    """Fix a figure's layout. `savefig` would find it again on every call, after a trial drawing."""
    if layout := figure.get_layout_engine():
        layout.execute(figure)
        figure.set_layout_engine(None)
    return figure


def data_uri(content: bytes, kind: str) -> str:
    """An image file, such as a "png", as the `src` of an image."""
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def png_uri(figure: "Figure", dpi: int = 110) -> str:
    """A figure as the `src` of an image."""
    buffer = io.BytesIO()
    lay_out(figure).savefig(buffer, format="png", dpi=dpi)
    return data_uri(buffer.getvalue(), "png")


@cache
def _environment() -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.PackageLoader("nimdtl._utils"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )


def render(template: str, *, title: str, **context: Any) -> Report:
    """Fill a template from `templates/`. All text is escaped."""
    return Report(_environment().get_template(template).render(title=title, **context))
