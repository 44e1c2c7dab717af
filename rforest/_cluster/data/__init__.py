"""From the user's collections to checked partitions, which stay on the workers."""
