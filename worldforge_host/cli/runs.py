"""`wf runs`"""


def command() -> None:
    """List, compare, bundle and import stored runs."""
