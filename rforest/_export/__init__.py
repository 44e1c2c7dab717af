"""Our trees in other libraries' forms."""
