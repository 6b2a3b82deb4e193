"""`Dataset`, its labels, and adapters for the arrays that users hold."""
