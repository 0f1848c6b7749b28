"""FastMIPL's tuned constants, apart from the architectures and parameter defaults."""

#: A paired z-statistic above this, against the baseline, shows a signal.
SIGNIFICANT_Z = 3.0
#: Two sets of validation losses differ if their paired z-statistic is above this.
PRUNING_Z = 2.0
#: A smaller decrease of the validation loss, while the steps double, is no improvement.
LOSS_TOLERANCE = 0.005
#: The least steps of the best trial. Others get half as many to leave a plateau.
MIN_STEPS = 128
#: The cap on ``max_iter="auto"``.
MAX_STEPS = 8192

#: The number of folds, of which each member holds out one.
N_FOLDS = 8
#: Members that share a trained encoder hold out one fold of about this many groups.
SHARED_FOLD_SIZE = 40
#: The most consecutive steps on one block of instances.
BLOCK_STEPS = 16
#: The most values in the inputs, or in the activations, of one step.
STEP_VALUES = 1 << 23
#: Instance dropout spares this many instances of a bag, which may have one witness.
MIN_KEPT_INSTANCES = 8

#: Beyond this many hidden units, the effects' learning rate falls as a square root.
EFFECTS_REFERENCE_WIDTH = 10
#: Beyond this many bags, the weight decay falls in inverse proportion.
DECAY_REFERENCE_BAGS = 200
#: Parameters are averaged over about this fraction of the steps so far.
AVERAGING_FRACTION = 0.2
#: A negative bias makes each hidden unit initially respond to few instances.
INITIAL_BIAS = -0.8
#: The initial norm of each vector of random effects.
INITIAL_EFFECT_NORM = 0.15
#: The weight of the one-against-the-rest loss on candidate sets.
ONE_VS_REST_WEIGHT = 0.5

#: The prior standard deviation of coefficients of standardised columns.
COEFFICIENT_PRIOR_STD = 3.0
#: The prior standard deviation of the kinds' weights around their mean.
WEIGHT_PRIOR_STD = 0.7
#: A kind with a smaller fraction of the weight is not worth its prediction time.
MIN_WEIGHT_FRACTION = 0.05

#: Beyond this many features, no architecture may rotate, bin or densify them.
MAX_FEATURES_TO_EXPAND = 2048
#: A sparse feature that occurs in fewer instances could only be memorised.
MIN_OCCURRENCES = 5
