"""What a tree's rows add up to in one level. The sums of two sets of rows can be added."""


cdef enum:
    N_FOLDS = 5


cdef struct Sums:
    double weight
    double score  # weighted


cdef struct LevelSums:
    Sums folds[N_FOLDS]
    double squared_weights
    double squared_scores  # weighted
