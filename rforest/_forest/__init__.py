"""The Forest layer: sampling, targets, threads and fitted trees. It knows no scikit-learn."""
