"""Tables with a row on each line and no header."""
