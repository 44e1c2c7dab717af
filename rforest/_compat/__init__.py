"""The scikit-learn shim: estimator classes, input checks, and the bridge to its trees."""
