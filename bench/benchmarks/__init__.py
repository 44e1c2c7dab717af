"""The asv suite. Its data sets and cases also serve the comparison scripts."""
