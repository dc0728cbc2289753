"""What the estimators' docstrings share. A name that ends in = is the entry for a parameter that has a default."""

PARAMETERS = """
X : table of rows × covariates
    An array, or a pandas or polars frame. Text and categories get a 0/1 column for each level.
X= : table of rows × covariates
    New rows, with the columns of the fit. A frame's columns are matched by name. R's `newdata`.
y : vector
    The outcome. R's `Y`.
w : vector
    The treatment. R's `W`.
d : vector
    1 for an event and 0 for censoring. R's `D`.
sample_weight : vector
    Each row's sampling weight. grf's `sample.weights`.
clusters : vector
    Each row's cluster. Subsamples then draw whole clusters, and standard errors allow for them.
y_hat : number or vector
    The mean of y given X. By default a regression forest estimates it. grf's `Y.hat`.
w_hat : number or vector
    The mean of w given X, which is the propensity for a treatment with two values. By default a regression forest
    estimates it. grf's `W.hat`.
treated : value of w
    Which of a treatment's two values is the treated arm. By default it is the larger number or the later level.
client : distributed.Client
    Grow the trees on this Dask cluster. The result is the same.
level : float
    The confidence level of the intervals.
subset : mask, positions or index of labels
    The rows of the fit to use. Positions count from 0.
seed : int or RRandom
    A number is R's `seed`, and `RRandom(1)` stands for a fit after `set.seed(1)`. By default a fresh seed is drawn.
legacy_seed_threads : int
    Grow the trees that grf grew before version 2.4.0 on this many threads, as it still does under
    `options(grf.legacy.seed = TRUE)`. `find_legacy_seed_threads` finds the count from a known result.
match_r : bool
    Give R's numbers even where they are wrong, by switching off all departures.
r : bridge.R
    Which R computes the fit. By default the environment chooses.

num_trees : int
    The number of trees, rounded to whole groups. grf's `num.trees`.
equalize_cluster_weights : bool
    Give each cluster the same weight, whatever its size. grf's `equalize.cluster.weights`.
sample_fraction : float
    The share of the rows, or of the clusters, that each tree draws. At most 0.5 if `ci_group_size` is above 1.
    grf's `sample.fraction`.
mtry : int
    The mean number of covariates that a node tries. By default √p + 20, but at most all p. grf's `mtry`.
min_node_size : int
    A node with no more rows than this is not split. Stabilised splits keep this many rows of each arm in a child.
    grf's `min.node.size`.
honesty : bool
    Choose a tree's splits with one part of its rows, and fill its leaves with the other. grf's `honesty`.
honesty_fraction : float
    The share of a tree's rows that choose its splits. grf's `honesty.fraction`.
honesty_prune_leaves : bool
    Remove the leaves that honesty leaves empty. grf's `honesty.prune.leaves`.
alpha : float
    The smallest share of its parent that a child may have. grf's `alpha`.
imbalance_penalty : float
    How heavily lopsided splits are penalised. grf's `imbalance.penalty`.
stabilize_splits : bool
    Keep variation in the treatment in both children of a split. grf's `stabilize.splits`.
ci_group_size : int
    How many trees share each half-sample. Standard errors need 2 or more. grf's `ci.group.size`.
tune_parameters : "none", "all" or list of names
    Which of `sample_fraction`, `mtry`, `min_node_size`, `honesty_fraction`, `honesty_prune_leaves`, `alpha` and
    `imbalance_penalty` to choose by out-of-bag error. grf's `tune.parameters`.
tune_num_trees : int
    The number of trees in each trial forest of the tuning. grf's `tune.num.trees`.
tune_num_reps : int
    The number of trial forests. grf's `tune.num.reps`.
tune_num_draws : int
    The number of settings at which the trials' smoothed error is compared. grf's `tune.num.draws`.
fast_logrank : bool
    Split survival trees by an approximate log-rank statistic. grf's `fast.logrank`.
compute_oob_predictions : bool
    Predict the training rows within `fit`, and not when they are first needed. grf's `compute.oob.predictions`.
num_threads : int
    How many threads each call uses, by default all cores. It never changes a result. grf's `num.threads`.
linear_correction_variables : list of names or positions
    Correct each estimate by a ridge regression on these covariates, weighted by the forest. A local linear forest
    uses all by default, and other forests none. grf's `linear.correction.variables`.
ll_lambda : float
    The penalty of that regression. By default it is tuned out of bag. grf's `ll.lambda`.
ll_weight_penalty : bool
    Scale the penalty by each covariate's own spread. grf's `ll.weight.penalty`.
debiasing_weights : vector
    Your own weights on the residuals in the scores, for each row of the fit or of the subset. A causal survival
    forest takes none. grf's `debiasing.weights`.
compliance_score : vector
    For an instrumental forest, the effect of z on w in each row. By default a causal forest estimates it. grf's
    `compliance.score`.
num_trees_for_weights : int
    The size of the forest that estimates the compliance, or a continuous treatment's variance. grf's
    `num.trees.for.weights`.
vcov_type : {"HC0", "HC1", "HC2", "HC3"}
    The kind of robust standard error, as in R's sandwich package. grf's `vcov.type`.
max_depth : int
    How many levels of each tree to count. grf's `max.depth`.
scores : vector
    Each row's doubly robust score. grf's `DR.scores`.
priorities : vector, or table of two columns
    One or two rules that rank the rows, with the highest priority for the largest value. grf's `priorities`.
target : {"AUTOC", "QINI"}
    Whether each share of treated rows counts equally, or in proportion to its size. grf's `target`.
q : list of float
    The shares at which to give the curve, rising to 1. By default the deciles. grf's `q`.
R : int
    The number of half-samples behind the standard errors. With 0, those are 0, as in grf, and the intervals are NaN.
    grf's `R`.
contrast : str or int
    Which of a forest's `columns_` to take, if it has several.
outcome : str or int
    Which outcome to take, if a multi-arm forest has several. Positions count from 0. policytree's `outcome`.
minimize : bool
    Whether a lower outcome is better, as with deaths or costs.
num_seeds : int
    How many times to run it.
spend : float or list of float
    The mean spend for each row, or the total once the curve is scaled.
other : QiniCurve
    A curve on the same rows, with the same `R`, `seed`, weights and clusters.
min_arm_size : int
    Follow the procedure as the paper prints it, with this many estimation rows of each arm in every leaf.

n_trees : int
    The number of trees in the sum. bart2's `n.trees`.
n_burn : int
    How many sweeps each chain makes before any is kept. bart2's `n.burn`.
n_samples : int
    How many sweeps each chain makes after those. bart2's `n.samples`.
n_chains : int
    The number of chains. bart2's `n.chains`.
n_thin : int
    Keep every so many of the `n_samples` sweeps. bart2's `n.thin`.
n_cuts : int, list or dict
    The number of cut points, for all columns, for each, or by name. bart2's `n.cuts`.
use_quantiles : bool
    Put the cuts at quantiles, or else on an even grid. By default the grid is even unless that would crowd a column's
    values into one bin. bart2's `useQuantiles`.
k : float or Chi
    How strongly the leaf values shrink, by default 2, or a prior for that. bart2's `k`.
power : float
    A node at depth d splits with prior probability base / (1 + d)^power. bart2's `power`.
base : float
    The prior probability that a tree's root splits. bart2's `base`.
sigest : float
    A rough estimate of sigma, by default from a linear fit. bart2's `sigest`.
sigdf : float
    The degrees of freedom of the prior on sigma. bart2's `sigdf`.
sigquant : float
    The prior probability that sigma is below `sigest`. bart2's `sigquant`.
split_probs : list or dict
    Each column's relative chance of being split on. Those that a dict leaves out get 1. bart2's `split.probs`.
proposal_probs : dict
    The chances of the moves "birth_death", "swap" and "change", by default 0.5, 0.1 and 0.4, and the share "birth"
    within the first, 0.5. bart2's `proposal.probs`.
exact_change : bool
    Include the proposal factor that dbarts' change move lacks. It matters if columns differ in their numbers of cuts.
start : {"prior", "leaves"}
    Whether the first trees are drawn from the prior, as in bart2, or are single leaves, as in bart.
n_threads : int
    How many threads each call uses, by default all cores. It never changes a result. bart2's `n.threads`.
offset : number or vector
    A known part of each row's mean, on the latent scale under probit. If the fit had one for each row, new rows need
    theirs. bart2's `offset`.
sigma : float
    A rough estimate of sigma, by default from a linear fit. It sets sigma's prior and its start. dbarts' `sigma`.
event : value of y
    Which of an outcome's two values to model the probability of. By default the larger number or the later level.
"""

ATTRIBUTES = """
seed_ : int, RRandom or None
    The seed that repeats the fit.
departures_ : tuple of Departure
    Where the fit differs from R's on purpose. If there is none, it has R's numbers.
warnings_ : tuple of str
    What `fit` warned of.
n_features_in_ : int
    The number of covariates, before categories are encoded.
feature_names_in_ : array of str
    The covariates' names, if X had any.
treated_ : value of w, or None
    The value that counts as treated. It is None for a continuous treatment, whose effect is per unit.
y_hat_ : array
    The mean of y given X in each training row, as supplied or estimated. grf's `Y.hat`.
w_hat_ : array
    The mean of w given X in each training row, as supplied or estimated. grf's `W.hat`.
tuning_output_ : TuningOutput or None
    The settings that tuning chose, and its trials. grf's `tuning.output`.
columns_ : list of str
    What each column of a prediction holds: every coefficient for the first outcome, then for the next.
sample_size_ : int
    How many rows each tree drew.
sigma_ : array of chains × draws
    The draws of the noise's standard deviation, which is 1 under probit. dbarts' `sigma`.
k_ : array of chains × draws
    The draws of k, which are all the same unless it has a prior. dbarts' `k`.
sigest_ : float
    The estimate of sigma on which its prior rests. dbarts' `sigest`.
event_ : value of y, or None
    The value whose probability is modelled. It is None for a continuous outcome.
"""

_DATA = """>>> import twinforest
>>> data = twinforest.validation.design("smooth", n=400).generate(1)
>>> X, y, w = data.X, data.y, data.w"""
_RANDOM_EFFECTS = """>>> school = data.X[:, 4] * 10 // 1
>>> fit = twinforest.RandomEffectsBart(n_trees=20, n_chains=2, seed=1).fit(X[:, :4], y + school, clusters=school)"""
_R_FUNCTION = """>>> code = '''function(X, y, w, X_new) {
...   slope <- coef(summary(lm(y ~ w)))["w", ]
...   n <- nrow(X_new)
...   list(estimate = rep(slope[1], n), std_error = rep(slope[2], n),
...        average = slope[1], average_std_error = slope[2])
... }'''
>>> fit = twinforest.bridge.RFunction(code, seed=1).fit(X, y, w)"""
_FORMULA = """X : table of rows × covariates, or a formula
    An array, or a pandas or polars frame, which may have missing values. Text and categories get a 0/1 column for
    each level. After a formula such as "y ~ x1 + log(x2)", the other data arguments can be names of columns.
y : vector, or a formula's table
    The outcome, or the table in which the formula's variables are found."""
_PREDICTIVE = """sample_weight : number or vector
    The rows' precisions. By default the training rows have their own, and new rows 1.
seed : int or RRandom
    For the new random numbers. By default they go on from where the fit left R's stream, and so repeat."""
_FOREST = f"{_DATA}\n>>> forest = twinforest.CausalForest(num_trees=200, seed=1).fit(X, y, w)"
_POLICY = """>>> rewards = forest.double_robust_scores() - [0, 3]
>>> tree = twinforest.PolicyTree(depth=1).fit(X[:200], rewards[:200])"""
_CURVE = """>>> effects = twinforest.CausalForest(num_trees=200, seed=1).fit(X[:200], y[:200], w[:200]).predict(X[200:])
>>> scores = twinforest.CausalForest(num_trees=200, seed=1).fit(X[200:], y[200:], w[200:]).get_scores()
>>> curve = twinforest.maq(effects, 1, scores, R=200)"""
_ARMS = """w : vector
    Each row's arm. Numbers are in rising order, text in that of the alphabet, and categories in their own.
w_hat : number, vector or table
    The arms' probabilities, by default equal: one for each arm, or a row of them for each row. With two arms, that of
    the second is enough. maq's `W.hat`.
reference : value of w
    The control arm, by default the first."""
PASSAGES = {
    "arms": _ARMS,
    "policy": f"{_FOREST}\n{_POLICY}",
    "curve": f"{_DATA}\n{_CURVE}",
    "formula": _FORMULA,
    "predictive": _PREDICTIVE,
    "sampler": f"{_DATA}\n>>> sampler = twinforest.BartSampler(X, y, n_trees=20, n_chains=2, seed=1)",
    "random_effects": f"{_DATA}\n{_RANDOM_EFFECTS}",
    "data": _DATA,
    "forest": _FOREST,
    "r_function": f"{_DATA}\n{_R_FUNCTION}",
    "wager_athey": f"{_DATA}\n>>> forest = twinforest.DoubleSampleForest(num_trees=500, seed=1).fit(X, y, w)",
    "bart": f"{_DATA}\n>>> fit = twinforest.Bart(n_trees=20, n_chains=2, seed=1).fit(X, y)",
    "bcf": f"{_DATA}\n>>> fit = twinforest.BayesianCausalForest(n_chains=2, seed=1).fit(X, y, w)",
    "causal_bart": f"{_DATA}\n>>> fit = twinforest.CausalBart(n_trees=20, n_chains=2, seed=1).fit(X, y, w)",
}
