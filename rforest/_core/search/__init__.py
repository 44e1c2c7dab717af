"""The best cut in one order of a node's rows."""
