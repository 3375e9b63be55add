"""From values to text. Whatever a user named or a provider said stays text in every format."""
