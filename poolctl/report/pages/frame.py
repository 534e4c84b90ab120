"""What every page shares: the templates, escaping, and the filters that write numbers for people."""

import hashlib
from base64 import b64encode
from functools import cache
from importlib.resources import files
from urllib.parse import quote

import jinja2
from markupsafe import Markup

from poolctl.model.times import format_duration, format_time
from poolctl.report import explanations
from poolctl.report.text import amounts, counted, hourly, listed, money, monthly, printable


def render(template: str, *, served: bool = False, **values: object) -> str:
    """A whole page, from a file in `templates/` that extends `base.html`. Every value is written as text.

    A page that is `served` links to the dashboard's other pages. Any other is a file that stands alone.
    """
    return _environment(served).get_template(template).render(values)


@cache
def policy(*, served: bool) -> str:
    """Nothing is loaded, and only our own script runs. A served page may ask its own server for pages."""
    digest = b64encode(hashlib.sha256(_script(served).encode()).digest()).decode()
    own = "'self'" if served else "'none'"
    return (
        f"default-src 'none'; style-src 'unsafe-inline'; img-src data:; script-src 'sha256-{digest}'; "
        f"connect-src {own}; form-action {own}; base-uri 'none'"
    )


def _script(served: bool) -> str:
    folder = files("poolctl.report.pages") / "templates"
    return "".join((folder / name).read_text("utf-8") for name in ("page.js", "dashboard.js" if served else "plan.js"))


@cache
def _environment(served: bool) -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("poolctl.report.pages"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_visible,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.globals.update(
        served=served, policy=policy(served=served), script=Markup(_script(served)), explanations=explanations
    )
    environment.filters.update(
        amounts=amounts,
        counted=counted,
        duration=format_duration,
        hourly=hourly,
        listed=listed,
        money=money,
        monthly=monthly,
        number="{:,.0f}".format,
        percent="{:.0%}".format,
        quoted=lambda name: quote(name, errors="replace"),
        time=lambda seconds: format_time(seconds).replace("T", " ").replace("Z", " UTC"),
    )
    return environment


def _visible(value: object) -> object:
    """Escaping leaves alone the characters that hide text or reverse its direction, so spell those out."""
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value
