"""From the leaves that rows reach to results that are not sums."""
