"""The solvers' tuned constants. None affects whether an answer is right, only how soon it comes.

They were chosen on the problems of ``benchmarks/``; tests/test_iteration_counts.py guards them.
"""

# Size limits.
LARGEST_LIFT = 3_000  # The side of a matrix that a first-order method decomposes at every step.
LARGEST_SPLIT = 20_000_000  # D x T, of which splitting holds some fifty copies: 8 GB.
LARGEST_MATRIX = 6_000  # The side of a dense Newton system, or of the rows' Gram matrix: 290 MB.
LARGEST_SPARSE_SYSTEM = 5e6  # Entries of X, or five times those of W.
LARGEST_BLOCKS = 30_000_000  # Entries of one D x D matrix per task.
LARGEST_HISTORY = 20_000_000  # Numbers in each of Anderson's two tables.
THREADED_SIZE = 400  # The D and T from which BLAS gains from a second thread.

# The driver.
GRACE = 0.25  # Seconds past a time limit that the last step and its certificate may take.
PROGRESS = 0.9  # A gap counts as falling if it shrinks by this factor,
PATIENCE, LAST_PATIENCE = 300, 3_000  # within this many iterations; more for the last method.
NEARLY_THERE, EXTRA_TIME = 30, 3  # Within this multiple of tol, a method gets this much longer.
FIRST_CERTIFICATE = 4
FIRST_RESIDUAL = 0.1  # Of the loss: the squared residual that a gap of 1 is taken to have.
CERTIFICATE_SPACING = (5, 50)  # Iterations between certificates, when the residual calls for none.
CERTIFICATE_SHARE = 30  # Late in a run, at most one iteration in this many is certified.
SQUARE_SLACK, LONGEST_WAIT = 2.0, 25  # For skipping one that cannot succeed.
GOAL_SHARE = 0.5  # Certify once the predicted gap is this share of the goal: a miss costs more.

# The choice of method: iterations expected, under a smooth loss and under one with corners.
SECOND_ORDER_STEPS = (8, 12)
QUADRATIC_STEPS = {True: 2, False: 5}  # Under a quadratic penalty: for least squares, or not.
SWEEPS, LEAST_CROWDING = (30, 40), 0.25  # With as many rows per task as features; the least share.
LOW_RANK_SWEEPS = 20  # A factor, for a constrained kernel of more tasks than features.
SPLITTING_STEPS = (15, 100)
NORM_STEPS, POLYHEDRAL_STEPS = (2, 1.3), (4, 20)  # Factors: beyond kernels; piecewise linear.
INEXACT_STEPS, LEARNED_ENTRIES_STEPS = 2.5, 5  # For an inexact prox; for a kernel's constraints.
UNEVEN_STEPS, UNEVEN_SWEEPS = 3, 10  # For features in very different units:
UNEVEN_SQUARES = 1.0  # their sums of squares have a deviation of this many times their mean.
LEAST_SAVING = 1e-3  # Seconds. For less, take the interior point, which ends with more digits.
HAND_OVER = 1.5  # Times the interior point's expected seconds.

# Seconds on one core: for an iteration, for a row, for an entry of X or W, and so on.
ITERATIVE_PROX = 5e-4
SPLITTING_STEP, SPLITTING_WEIGHT = 6e-5, 2e-8
NEWTON_ROW, NEWTON_ENTRY, NEWTON_GRAM, NEWTON_CORNERS = 5e-9, 5e-10, 1e-11, 5
NEWTON_TASK = 1e-6
DESCENT_ENTRY, LEAST_SQUARES_PRODUCT = 3e-9, 3e-10
SVD_CALL, SVD_PRODUCT = 1e-4, 1e-9
EIGH_SQUARE, EIGH_CUBE = 5e-8, 1e-10
SWEEP_STEP, SWEEP_ENTRY, SWEEP_TASK, SWEEP_ENTRY_TASK = 2e-4, 5e-9, 5e-7, 1e-10
INTERIOR_STEP, INTERIOR_ROW, INTERIOR_ENTRY, DENSE_OPERATION = 3e-4, 3e-8, 2e-9, 2e-11
SPARSE_STEP, SPARSE_ENTRY, SPARSE_WEIGHT, SPARSE_OPERATION = 5e-3, 3e-7, 3e-6, 3.3e-10
GRAPH_STEP, GRAPH_WEIGHT, GRAPH_BLOCK = 2e-3, 1e-6, 1e-10
TERM_STEP, TERM_WEIGHT = 2e-4, 1.2e-7
BAND_SOLVE_OPERATIONS, SPARSE_PRODUCT_OPERATIONS = 10, 30  # For a product outside fast BLAS.
DENSE_ENTRY_OPERATIONS = 200  # What forming one entry of a dense system costs, in operations.
CALL_OPERATIONS = 1e6  # The same for the calls to LAPACK on one task's rows.
BLOCK_OPERATIONS = 20  # Times D^3: the same for one task's block.

# Anderson acceleration.
SPLITTING_MEMORY, DESCENT_MEMORY, CHECKING_MEMORY = 15, 25, 20
ALLOWED_GROWTH = 2.0  # Of the residual, before an extrapolated point is given up.
ANDERSON_RIDGE = 1e-8

# Balancing a step between the primal and the dual variable.
LIFT_ANCHOR, KERNEL_ANCHOR = 2.0, 10.0  # The best size of a kernel, lifted or not, over its dual's.
BALANCE_DAMPING, BALANCE_LIMIT = 0.7, 10.0  # The power of the ratio, and the largest change.
REVIEW_SPACING = 5  # The least number of iterations between two choices of a step,
REVIEW_SHARE = 3  # and later, one in this many of the iterations so far.

# Splitting.
FIRST_RHO = {True: 0.2, False: 0.05}  # Of the loss's curvature: for least squares, and otherwise.
RHO_BAND = 3.0  # A change of rho by less than this factor is not worth new factors.
LIFT_BAND = 1.25  # The same for rho and the units of a lifted kernel, whose steps cost far more.
SMOOTHING = 0.05  # The width over which corners are rounded, in units of the predictions.
FEW_FEATURES = 64  # Up to here Newton's method by task always beats coordinate descent.
NEWTON_FILL = 5  # Or with up to this many features for each entry of a row.
DESCENT_PASSES = 2
REFRESH_PREDICTIONS = 20  # Calls between two that clear the predictions of rounding errors.
INNER_REDUCTION, INNER_REDUCTION_SMOOTHED = 1e-2, 1e-4  # Of the squared gradient, by each prox.
STALE_HESSIAN = 0.02  # A Newton step that reduces it by less calls for a new Hessian.
FLAT_ENOUGH = 0.2  # A line search ends where the slope is this share of its first value.

# Working sets.
FIRST_SIZE, SHARED_FIRST_SIZE = 100, 500  # They are used above twice this many features.
GROWTH = 3  # New features for each one in use.
FEW_VIOLATORS = 0.05  # Of the features in use: then the working set counts as settled.
EARLY_DIGITS = 0.1  # The gain in accuracy asked of a round while many features are still to come.
DIGITS_A_ROUND = 2  # The same, once the working set has settled.
INNER_MARGIN = 0.99  # So that a round which meets its goal also meets an equal tol.
INNER_PATIENCE = 500

# The active-set method. A violation of the optimality conditions is relative to the strength.
ACTIVE_SET_ENTRY = 2e-9  # Seconds of an iteration, for each entry of X.
ACTIVE_SET_BUDGET = 50  # Iterations, before another method takes over.
LARGEST_LASSO, LARGEST_GROUP_LASSO = 600, 1_000  # The side of a matrix that it factorises.
FACTORING, FREE_FACTORING = 300, 1e7  # Operations it may take for each entry of X; and in any case.
FIRST_GROUPS = 30  # This many may join a working set, or as many as are in use.
NEARLY_ENTERING = 0.95  # Of the strength: a group with a larger gradient may join.
FINAL_VIOLATION = 6e-7  # Asked of a model whose minimum may be the answer,
MODEL_ERROR = 0.5  # as it may if the fourth power of this times the violation is smaller.
MODEL_REDUCTION, CROWDED_REDUCTION = 0.03, 0.3  # Asked of a model; and if violators were left out.
STALE_MODEL = 0.1  # A step that leaves more of the violation calls for a new Hessian,
STALE_RIDGE = 0.1  # and variational weights that move U by this share call for new factors.
FLAT_CURVATURE, FAINT_CURVATURE = 0.03, 0.003  # Far from the optimum: for a flat row; for any.
PATH_VIOLATION = 0.03  # The usual one at the start of a point of a path.
WHOLE_GRAM = 30  # Times a working set's work: what a Hessian that is kept for good may take.
SMALL_GRAM = 50  # Features.
ROW_FORM = 0.6  # Features per row at which the two forms of the ridge problem cost the same,
ROW_FORM_TASK, ROW_FORM_CALL = 45, 120  # and features that cost as much as the rows' overheads.
VARIATIONAL_ACCURACY, MOST_VARIATIONAL_GRADIENTS = (1e-2, 0.1), 100  # Of a step's linear solve.
MOST_VARIATIONAL_STEPS, BOUND_ROUNDS = 20, 3
LEAST_DAMPING, FIRST_DAMPING, DAMPING_FACTOR = 1e-9, 1e-2, 10.0
DAMPING_SHARE = 0.1  # Of the violation.
MEAN_ROUNDS, MEAN_SOFTENING = 6, 30.0  # Secant steps in a shrunk mean; their curvature's fall.
LONGEST_EXTRAPOLATION = 2.0  # Along a path, in lengths of its last step.

# Dual coordinate descent.
N_ORDERS = 4
SWEEP_PASSES, GRAM_PASSES, MOST_PASSES = 2, 4, 16  # Over each task's rows.
SHUFFLED_ROUNDS, FEW_TASKS = 4, 8  # Rounds of a sweep under a shared mean; tasks that get two.
FREE_COLUMN_PASSES, SMALL_TASK = 4, 300  # With two, intercepts can circle if tasks have fewer rows.
WAKE_EVERY = 8  # Passes between visits to a row that stayed at its bound.
GRAM_REFRESH = 25  # Sweeps between exact computations of the products.
FREE_COLUMN_GAIN = 0.1  # An intercept acts as a feature with this share of a row's squared length.
LARGE_COLUMN = 30.0  # Of a sum of squares over those of all smaller features: it is split off.
LARGE_COLUMN_GAIN = {True: 50.0, False: 10.0}  # Over an intercept's: if the loss is smooth, or not.
NEGLIGIBLE_PENALTY = 3e-7  # Of the loss: a feature whose weights cost less is treated as free.
LEAST_GAIN, LEAST_LEARNED_GAIN = 1e-6, 1e-2  # Of the kernel's size, for a task with no weights.
DESCENT_PROGRESS, MOST_DAMPING = 0.7, 100.0
SPECTRAL_PATIENCE, KERNEL_PATIENCE = 12, 100
SPECTRAL_SHIFT = 5.0  # Times the kernel's mean eigenvalue,
SHIFT_BACKTRACKS = (1.0, 0.2, 0.02)  # or these shares of it, far from the optimum.
JOINT_KERNEL_STEPS = 10  # In each move of a kernel beside large columns.
SHIFT_BAND, STEP_BAND = (0.6, 2.0), 1.4  # Smaller changes are not worth restarting Anderson for.
FIRST_KERNEL = 10.0  # Where constraints leave K's size open, in units of the loss's curvature.
STABLE_STEP, LEAST_CURVATURE = 1.5, 0.05  # Under a fixed diagonal, in units of the curvature.
MOST_KERNEL_RELAXATION = 1.75  # Nearer to 2, the steps in a kernel of low rank oscillate.
PROBE_SIZE, PROBE_EVERY = 1e-4, 4

# The interior point.
MOST_NEWTON_STEPS = 200
PENALTY_SHARE, NORM_SHARE = 0.1, 0.3  # The weight of its barriers, beside that of all the rows.
LARGEST_MEAN = 1e11  # A shared mean's variance times the loss's curvature, in a system of rows.
STEP_FRACTION = 0.98  # Of the way to the edge of a cone.
EDGE_ACCURACY, EDGE_MARGIN = 0.01, 0.1  # For a cone of matrices: in finding its edge; and from it.
SHORT_STEP, FAILED_CORRECTION = 0.1, 0.3  # Absolutely, and beside the predictor's step.
SAFE_SIGMA, MODEST_SIGMA = 0.5, 0.12  # After a corrector has failed; and after overshooting.
RECENTRINGS, LONGER = 3, 0.3  # At most; what each tries to add to a step.
LONG_STEP = (0.35, 0.85)  # One that needs none: if factoring is cheap, and if it dominates.
DOMINANT_FACTORING = 3.0  # Times the rest of a step.
RECENTRING_GAIN, RECENTRING_LOSS = 1.05, 1.2  # In the length: to try again, and to be undone.
CENTRE_BAND = 10.0  # Products within this factor of mu are left alone.
ROWS_OVERSHOOT, OVERSHOOT, OVERSHOOT_FLOOR = 3.0, 1.6, (0.035, 0.2)  # See `Overshooting`.
LATE = 1e-5  # Of the first mu: from here, steps are refined and do not overshoot.
FAR = 3e-3  # Of the loss: a gap at which no certificate is worth its cost yet.
LEAST_COMPLEMENTARITY = 1e-7  # Of the least scale of the objective: below it lies only rounding.
KEPT_STEPS = 4  # The last iterates, which are certified if rounding ends the method.

# Conjugate gradients on a graph of tasks.
PRECONDITIONER_FLOOR = 1e-11  # Of the loss's curvature or the graph's, whichever is less.
FIRST_ERROR, LAST_ERROR = 1e-14, 1e-30  # Of the loss: the first and the last that are certified,
ERROR_REDUCTION = 1e-3  # and the fall from each to the next.
NEWTON_ACCURACY, FINEST_ACCURACY = 1e-2, 1e-7  # The fall asked of a Newton step's residual.
MOST_CONJUGATE_GRADIENTS = 300  # In one Newton step.

# Models of a loss that the compiled loops do not know.
MODEL_ACCURACY, MODEL_ITERATIONS = 1e-3, 5_000  # Each is solved to this share of the problem's gap.
NEWTON_BUDGET, NEWTON_PATIENCE, MODEL_PATIENCE = 25, 5, 30
MODEL_TRIALS = 30
SHORT_MODEL_STEP, MOST_SHORT_STEPS = 0.2, 3  # After these, tangents take over.
FEW_CURVED = 0.02  # With fewer rows than this on a curved part, Newton's method is not tried.
LEAST_WEIGHT = 1e-9  # Of the loss's typical curvature.
FARTHEST_TARGET = 100.0  # In typical predictions.
MODEL_RHO_RANGE = (0.1, 1e6)  # Times the loss's typical curvature.
FAST_RESIDUAL = 0.1  # The factor by which a squared residual should fall at each iteration.
MOST_TANGENTS, TANGENT_REFINEMENT = 10, 3.0

# A penalty's conic program: SCS's iterations, and seconds as above.
SCS_STEPS, SCS_PROX_STEPS = 400, 250  # For a whole problem, and for a warm-started prox.
SCS_STEP, SCS_ENTRY, SCS_GRAM_ENTRY, SCS_NONSYMMETRIC = 1e-5, 2e-8, 2e-9, 1e-6
CONIC_STEP, CONIC_PSD, CONIC_ENTRY = 3e-3, 1e-3, 1.5e-8
CONIC_SHARE = 2.0  # As PENALTY_SHARE.
FIRST_SLACK = 10.0  # In units of the weights.
REFINEMENTS = 1  # Of each corrected step.
CONIC_RESIDUAL = 2e-9  # From here on, a point's own multipliers certify it,
CONIC_GAP = 1e-4  # and within this share of the loss that is worth doing.
CONIC_PATIENCE = 15  # Steps in which the gap or the error in the equations must halve.
CONIC_FRACTION = 0.9  # Of the way to the edge of a cone,
NONSYMMETRIC_FRACTION = 0.9  # times this for an exponential or a power cone.
LEAST_GAP = 1e-13  # Of the loss: by now rounding has taken over.

# Steps in the mean of shrunk intercepts take the loss to be this many times as curved as it seems.
MEAN_CAUTION = 4.0

BLOCK_PRODUCT = 5e-10  # Seconds for one product in a step of block_newton.
