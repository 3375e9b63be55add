"""`wf export`"""


def export() -> None:
    """Write episodes as a data set."""
