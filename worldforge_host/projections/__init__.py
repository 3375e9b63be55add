"""From events to plain values. Nothing here loads a plugin, or reads a clock or the environment."""
