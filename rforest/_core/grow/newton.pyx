"""The training rows of a boosted forest: their margins, gradients and Hessians, stage by stage.

A row has one *margin* for a number or for the second of two classes, and else one for each class.
The trees of a stage come in pairs. A pair's seed deals each unit to one of its two trees, and the
other tree holds that unit out.
"""
import numpy as np

from cpython.pystate cimport PyThreadState
from libc.math cimport exp, fabs, log
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memset

from ..base.random cimport next_random, random_fraction
from ..base.runtime cimport address, drop_gil, retake_gil, scratch
from ..data.settings cimport MAX_COUNT

# A rare class has next to no curvature, and a whole Newton step would overshoot.
cdef double LONGEST_LOG_ODDS_STEP = 8
# A row that is wrong with confidence has none either, but must not pass for a light one.
cdef double IMPORTANCE_OF_GRADIENT = 0.1


cdef struct Terms:
    # Both include the row's weight. The gradient points to a lower loss.
    double gradient
    double hessian


cdef struct Rule:
    double learning_rate
    double penalty  # L2, on the leaves' values
    double longest_step


cdef struct Stage:
    # The arrays of its namesake in _forest/boost/stages.py.
    Py_ssize_t n_pairs
    const uint64_t* seeds
    const int32_t* leaves
    const int64_t* starts
    const Terms* sums
    const double* steps


cdef inline double newton_step(Rule rule, double gradient, double hessian) noexcept nogil:
    cdef double step = gradient / (hessian + rule.penalty)
    return rule.learning_rate * min(max(step, -rule.longest_step), rule.longest_step)


cdef inline int side_of(uint64_t seed, int64_t unit) noexcept nogil:
    """Return which tree of a pair may draw a unit."""
    seed += unit
    return next_random(&seed) >> 63


cdef inline double find_probabilities(
    const double* margins, Py_ssize_t n_margins, int32_t label, double* found
) noexcept nogil:
    """Find the probability of every class, and return the log loss of one of them."""
    cdef Py_ssize_t k, first = n_margins == 1  # the first of two classes has a margin of 0
    cdef double own, largest = 0 if first else margins[0], total = 0
    found[0] = 0
    for k in range(n_margins):
        found[first + k] = margins[k]
        largest = max(largest, margins[k])
    own = found[label]
    for k in range(first + n_margins):
        found[k] = 1 if found[k] == largest else exp(found[k] - largest)
        total += found[k]
    for k in range(first + n_margins):
        found[k] /= total
    return log(total) + (largest - own)


def probabilities_of(const double[:, ::1] margins):
    """Return each class's probability. NumPy's own exponential differs between processors."""
    cdef Py_ssize_t row, n_rows = margins.shape[0], n_margins = margins.shape[1]
    result = np.empty((n_rows, max(n_margins, 2)))
    cdef double[:, ::1] found = result
    cdef PyThreadState* thread = drop_gil(8 * n_rows * n_margins)
    for row in range(n_rows):
        find_probabilities(&margins[row, 0], n_margins, 0, &found[row, 0])
    retake_gil(thread)
    return result


cdef class Margins:
    """Threads may share this, for different trees or for different units.

    Beside the model's margins it keeps *held-out* ones. Those come only from the trees that held
    the row's unit out, with that unit left out of the leaves as well.
    """

    cdef readonly object held_out_margins
    #: Per row: about how much it bears on a split.
    cdef readonly object importances
    #: Per unit, after the last stage: its weighted loss, the same held out, and how much more it
    #: gained from the last pair of trees than from the first.
    cdef readonly object losses, held_out_losses, preferences

    cdef list memory
    cdef Py_ssize_t n_rows, n_margins
    cdef Rule rule
    cdef const double* numbers  # the targets are either these or labels
    cdef const int32_t* labels
    cdef const double* weights
    cdef const int32_t* unit_of_row
    cdef const int32_t* rows_by_unit
    cdef const int32_t* unit_starts
    cdef Py_ssize_t heaviest_row
    cdef double* margins
    cdef double* held_out
    cdef Terms* terms
    cdef double* importance_of

    def __init__(self, rows, double learning_rate, double penalty):
        """Start all of some `TrainingRows` at their baseline."""
        self.n_rows, self.n_margins = len(rows.weights), len(rows.baseline)
        self.numbers = <const double*>address(rows.targets.numbers)
        self.labels = <const int32_t*>address(rows.targets.labels)
        self.rule = Rule(learning_rate, penalty, LONGEST_LOG_ODDS_STEP if self.labels else np.inf)
        self.weights = <const double*>address(rows.weights)
        self.unit_of_row = <const int32_t*>address(rows.unit_of_row)
        self.rows_by_unit = <const int32_t*>address(rows.by_unit)
        self.unit_starts = <const int32_t*>address(rows.unit_starts)
        self.heaviest_row = rows.weights.argmax()
        margins = np.tile(rows.baseline, (2, self.n_rows, 1))
        self.memory, self.held_out_margins = [rows, margins], margins[1]
        self.margins, self.held_out = <double*>address(margins[0]), <double*>address(margins[1])
        self.terms = <Terms*>scratch(self.memory, self.n_rows * self.n_margins, sizeof(Terms))
        self.importances = np.empty(self.n_rows)
        self.importance_of = <double*>address(self.importances)
        self.losses, self.held_out_losses, self.preferences = np.empty((3, rows.n_units))
        self.move_units(Stage(0, NULL, NULL, NULL, NULL, NULL), 0, 0, rows.n_units)

    def draw(
        self, uint64_t seed, int side, double grain, const double[::1] direction,
        double[::1] counts, double[:, ::1] targets,
    ):
        """Set up a regression, with whole weights, whose splits gain what Newton steps would.

        A row of its side counts once for each `grain` of importance. A lighter one is drawn by
        chance, so that rows which the model has learnt cost little. Either way, its count times
        its target is in expectation its gradient along the direction, in grains.
        """
        cdef Py_ssize_t row, k, n_margins = self.n_margins, n_drawn = 0
        cdef const int32_t* units = self.unit_of_row
        cdef const Terms* terms = self.terms
        cdef uint64_t state = ~seed
        cdef double grains, count, gradient
        with nogil:
            for row in range(self.n_rows):
                grains, gradient = self.importance_of[row] / grain, 0
                count = <int32_t>min(max(grains + 0.5, 1), <double>MAX_COUNT)
                for k in range(n_margins):
                    gradient += direction[k] * terms[row * n_margins + k].gradient
                targets[row, 0] = gradient / (grain * count * min(grains, 1)) if grains else 0
                counts[row] = count * (
                    (side_of(seed, units[row]) == side) & (random_fraction(&state) < grains)
                )
                n_drawn += counts[row] > 0
            if not n_drawn:  # a tree needs a row
                counts[self.heaviest_row] = 1

    def fill_leaves(
        self, const int32_t[::1] walked, const int32_t[::1] grown, double[:, :, ::1] sums,
        double[:, ::1] steps,
    ):
        """Find a tree's sums of terms, which come in as zeros, and from those its steps.

        A row is in the leaf that it has `grown` into, if that is not -1. Its own target may have
        moved the encoding by which it has `walked`. Return each leaf's rows and weight.
        """
        cdef Py_ssize_t row, leaf, k, n_margins = self.n_margins, n_leaves = steps.shape[0]
        cdef Terms* totals = <Terms*>&sums[0, 0, 0]
        cdef const Terms* terms = self.terms
        cdef const double* weights = self.weights
        sizes = np.zeros(n_leaves, np.int64), np.zeros(n_leaves)
        cdef int64_t* leaf_rows = <int64_t*>address(sizes[0])
        cdef double* leaf_weights = <double*>address(sizes[1])
        with nogil:
            for row in range(self.n_rows):
                leaf = grown[row]
                leaf += (walked[row] - leaf) * (leaf < 0)
                leaf_rows[leaf] += weights[row] > 0
                leaf_weights[leaf] += weights[row]
                add_terms(totals + leaf * n_margins, terms + row * n_margins, n_margins)
            for leaf in range(n_leaves):
                for k in range(n_margins):
                    steps[leaf, k] = newton_step(self.rule, sums[leaf, k, 0], sums[leaf, k, 1])
        return sizes

    def add_stage(self, stage, Py_ssize_t first_unit, Py_ssize_t stop_unit):
        """Move some units by a stage's steps, and find their losses and terms anew."""
        cdef Stage own = Stage(
            len(stage.seeds), <const uint64_t*>address(stage.seeds),
            <const int32_t*>address(stage.leaves), <const int64_t*>address(stage.starts),
            <const Terms*>address(stage.sums), <const double*>address(stage.steps),
        )
        self.move_units(own, len(stage.steps), first_unit, stop_unit)

    cdef move_units(
        self, Stage stage, Py_ssize_t n_leaves, Py_ssize_t first_unit, Py_ssize_t stop_unit
    ):
        cdef list memory = []
        cdef Terms* left_out = <Terms*>scratch(memory, n_leaves * self.n_margins, sizeof(Terms))
        cdef double* found = <double*>scratch(memory, self.n_margins + 1, sizeof(double))
        cdef double[::1] losses = self.losses, held_out_losses = self.held_out_losses
        cdef double[::1] preferences = self.preferences
        cdef Py_ssize_t unit, pair, row
        cdef double gain
        with nogil:
            for unit in range(first_unit, stop_unit):
                losses[unit] = held_out_losses[unit] = preferences[unit] = 0
                for pair in range(stage.n_pairs):
                    gain = self.step_held_out(&stage, pair, unit, left_out)
                    preferences[unit] += gain * ((pair == stage.n_pairs - 1) - (pair == 0))
                for row in self.rows_by_unit[self.unit_starts[unit] : self.unit_starts[unit + 1]]:
                    self.step_row(&stage, row)
                    held_out_losses[unit] += self.loss_of(row, self.held_out, found)
                    losses[unit] += self.loss_of(row, self.margins, found)
                    self.find_terms(row, found)

    cdef inline void step_row(self, const Stage* stage, Py_ssize_t row) noexcept nogil:
        cdef Py_ssize_t tree, leaf, k, n_margins = self.n_margins
        cdef double share = 0.5 / max(stage.n_pairs, 1)
        for tree in range(2 * stage.n_pairs):
            leaf = stage.starts[tree] + stage.leaves[tree * self.n_rows + row]
            for k in range(n_margins):
                self.margins[row * n_margins + k] += share * stage.steps[leaf * n_margins + k]

    cdef inline double step_held_out(
        self, const Stage* stage, Py_ssize_t pair, Py_ssize_t unit, Terms* left_out
    ) noexcept nogil:
        """Return what the unit would gain from this pair alone. `left_out` is zero between uses."""
        cdef Py_ssize_t tree = 2 * pair + 1 - side_of(stage.seeds[pair], unit)
        cdef const int32_t* leaves = stage.leaves + tree * self.n_rows
        cdef const int32_t* rows = self.rows_by_unit + self.unit_starts[unit]
        cdef Py_ssize_t n = self.unit_starts[unit + 1] - self.unit_starts[unit]
        cdef Py_ssize_t n_to_add = n if n > 1 else 0  # one row's terms are their own sum
        cdef Py_ssize_t row, k, at, first = stage.starts[tree], n_margins = self.n_margins
        cdef Terms* terms
        cdef Terms* of_unit
        cdef double step, gain = 0, share = 1.0 / stage.n_pairs
        for row in rows[:n_to_add]:
            at = (first + leaves[row]) * n_margins
            add_terms(left_out + at, self.terms + row * n_margins, n_margins)
        for row in rows[:n]:
            at, terms = (first + leaves[row]) * n_margins, self.terms + row * n_margins
            of_unit = left_out + at if n_to_add else terms
            for k in range(n_margins):
                step = newton_step(
                    self.rule, stage.sums[at + k].gradient - of_unit[k].gradient,
                    stage.sums[at + k].hessian - of_unit[k].hessian,
                )
                self.held_out[row * n_margins + k] += share * step
                gain += step * (terms[k].gradient - terms[k].hessian * step / 2)
        for row in rows[:n_to_add]:
            memset(left_out + (first + leaves[row]) * n_margins, 0, n_margins * sizeof(Terms))
        return gain

    cdef inline double loss_of(
        self, Py_ssize_t row, const double* margins, double* probabilities
    ) noexcept nogil:
        if self.numbers:
            return self.weights[row] * (self.numbers[row] - margins[row]) ** 2
        return self.weights[row] * find_probabilities(
            margins + row * self.n_margins, self.n_margins, self.labels[row], probabilities
        )

    cdef inline void find_terms(self, Py_ssize_t row, const double* probabilities) noexcept nogil:
        cdef Terms* terms = self.terms + row * self.n_margins
        cdef Py_ssize_t k, first = self.n_margins == 1
        cdef double p, weight = self.weights[row], hessians = 0, gradients = 0
        if self.numbers:
            terms[0] = Terms(weight * (self.numbers[row] - self.margins[row]), weight)
            self.importance_of[row] = weight
            return
        for k in range(self.n_margins):
            p = probabilities[first + k]
            terms[k] = Terms(weight * ((self.labels[row] == first + k) - p), weight * p * (1 - p))
            hessians += terms[k].hessian
            gradients += fabs(terms[k].gradient)
        self.importance_of[row] = max(hessians, IMPORTANCE_OF_GRADIENT * gradients)


cdef inline void add_terms(Terms* sums, const Terms* terms, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(n):
        sums[k].gradient += terms[k].gradient
        sums[k].hessian += terms[k].hessian
