"""Other projects' rules, read as they are written."""
