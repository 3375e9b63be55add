"""What the reports of all kinds of run share. Users' text stays text in every format."""
