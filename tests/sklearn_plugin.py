"""A pytest plugin that runs scikit-learn's own tests on rforest's classes.

It rebinds the ten class names, and makes scikit-learn's builders raise, so that no test can pass
by inheritance.
"""

import sklearn.ensemble
import sklearn.tree

import rforest


def refuse(*args, **kwargs):
    raise AssertionError("scikit-learn's tree builder ran")


for module in (sklearn.ensemble, sklearn.tree):
    for name in set(module.__all__) & set(rforest.__all__):
        setattr(module, name, getattr(rforest, name))

sklearn.tree._classes.DepthFirstTreeBuilder = refuse
sklearn.tree._classes.BestFirstTreeBuilder = refuse
