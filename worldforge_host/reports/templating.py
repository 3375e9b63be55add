"""Filling in a template. Each feature keeps its own in a folder `templates`."""


def render(template: str, **values: object) -> str:
    """Return the text without a final line break, as all renderers do."""
    # jinja2 is slow to import, and JSON and CSV do without it.
    from worldforge_host.reports.environment import environment

    found = environment(is_markdown=template.endswith(".md")).get_template(f"{template}.jinja")
    return found.render(values).rstrip("\n")
