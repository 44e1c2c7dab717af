"""The builder, which grows a tree's structure and then fills its leaves."""
