"""Text and JSON, to and from the IR. Input is parsed, never executed."""
