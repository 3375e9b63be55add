"""The limits of the suites' counts, which refuse a slip of the keyboard before any run."""

from worldforge_host import WorldForgeError

MOST_STEPS = 10**9


def require_count(name: str, value: int | None, most: int, least: int = 1) -> None:
    """Refuse a count outside its range. None stands for an option that was left out."""
    if value is not None and not least <= value <= most:
        raise WorldForgeError(f"{name} must be {least} or more and {most:,} at most, not {value}")


def refuse_given(flag: str, **options: object) -> None:
    """Raise if any of these options is given, as it has a meaning only with `flag`."""
    if given := [name for name, value in options.items() if value is not None]:
        raise WorldForgeError(f"the option {given[0]} goes with {flag}")
