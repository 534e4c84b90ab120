"""What every page shares: the templates, escaping, and the filters that write numbers for people."""

from functools import cache

import jinja2
from markupsafe import Markup

from poolctl.model.times import format_duration, format_time
from poolctl.report.text import amounts, counted, hourly, listed, money, monthly, printable


def render(template: str, **values: object) -> str:
    """A whole page, from a file in `templates/` that extends `base.html`. Every value is written as text."""
    return _environment().get_template(template).render(values)


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("poolctl.report.pages"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_visible,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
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
        time=lambda seconds: format_time(seconds).replace("T", " ").replace("Z", " UTC"),
    )
    return environment


def _visible(value: object) -> object:
    """Escaping leaves alone the characters that hide text or reverse its direction, so spell those out."""
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value
