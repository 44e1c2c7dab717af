"""Choose a forest's parameters by out-of-bag scores, growing as few trees as that takes."""
