"""From rows to leaves, and what is made of those."""
