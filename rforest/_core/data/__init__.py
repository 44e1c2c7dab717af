"""What a tree is grown from: the ranked table, targets, settings and bootstrap draws."""
