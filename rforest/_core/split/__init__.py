"""A node's split: candidate features, their orders, and the partition."""
