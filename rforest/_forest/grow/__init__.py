"""From a table and targets to trees."""
