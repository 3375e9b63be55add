"""Reading what users write: JSON files and option values. Imported only when there are any."""
