"""The places where R is silently wrong and we differ on purpose. docs/departures.md has a row for each."""

from enum import StrEnum


class Departure(StrEnum):
    """A named difference from R, in a place where R is silently wrong.

    A fit lists in `departures_` those that applied, and `match_r=True` switches them off. Each compares equal to its
    name. docs/departures.md says what triggers each.

    Attributes
    ----------
    explanation : str
        What was done, and what R does in its place.

    Examples
    --------
    >>> from twinforest import CausalForest, Departure, validation
    >>> data = validation.design("smooth", n=200).generate(1)
    >>> forest = CausalForest(num_trees=100, seed=1).fit(data.X, data.y, data.w)
    >>> forest.fit(data.X, data.y, data.w + 1).departures_
    ('treatment_coding',)
    >>> Departure.TREATMENT_CODING == "treatment_coding"
    True
    """

    explanation: str

    def __new__(cls, name: str, explanation: str) -> "Departure":
        member = str.__new__(cls, name)
        member._value_ = name
        member.explanation = explanation
        return member

    @property
    def notice(self) -> str:
        """The name and the explanation in one line, as summaries print them."""
        return f"Departure from R, {self!r}: {self.explanation}"

    def __repr__(self) -> str:
        return repr(self.value)

    UNITS = (
        "units",
        "The data are on a scale where grf's absolute thresholds stop the splitting or give variances of 0, "
        "so the forest was grown in other units and its results were converted back.",
    )
    OFFSET = (
        "offset",
        "A mean is so far from 0 that rounding would choose grf's splits, so it was subtracted first.",
    )
    TREATMENT_CODING = (
        "treatment_coding",
        "The treatment's two values were coded 0/1, where R takes them as doses.",
    )
    ZERO_WEIGHTS = (
        "zero_weights",
        "Rows of weight 0 were left out, where R counts them and so understates the uncertainty.",
    )
    CLUSTERED_TARGET = (
        "clustered_target",
        "The variance of the effect on the treated or controls is cluster-robust throughout, "
        "where part of grf's ignores the clusters.",
    )
    TMLE_TARGET = (
        "tmle_target",
        "TMLE for the treated or controls includes the target arm's mean residual, "
        "without which it is not doubly robust.",
    )
    IGNORED_ARGUMENT = (
        "ignored_argument",
        "An argument that R accepts and ignores is refused.",
    )
    CROWDED_CUTS = (
        "crowded_cuts",
        "An outlier or a heavy tail would crowd a column's values into one bin of dbarts' even grid, "
        "so its cuts were spaced over the ranks.",
    )
    BINARY_K = (
        "binary_k",
        "k is 2, where bart2's improper prior for a binary outcome lets it run away and flatten the fit.",
    )
    OUTCOME_CODING = (
        "outcome_coding",
        "The outcome has two values, so the model is probit. dbarts fits a normal model unless they are 0 and 1.",
    )
    CONSTANT_COLUMN = (
        "constant_column",
        "A constant column with quantile cuts was fitted in parallel chains, where dbarts hangs or crashes.",
    )
    WIDE_SIGEST = (
        "wide_sigest",
        "A linear fit leaves no residuals, where dbarts stops, so sigest is the outcome's standard deviation.",
    )
    UNSORTED_QUANTILES = (
        "unsorted_quantiles",
        "The quantiles are not in rising order, for which grf returns the wrong ones.",
    )
    EARLY_EVENTS = (
        "early_events",
        "Events before the first of failure_times were counted, where grf leaves them at risk for ever.",
    )
    GRID_PAST_HORIZON = (
        "grid_past_horizon",
        "failure_times was cut off at the horizon, where grf would integrate survival beyond it.",
    )
    WEIGHTED_CLASSES = (
        "weighted_classes",
        "Splits between classes divide by the children's weights, where grf's follow the weights themselves.",
    )
    LL_SPLIT_COLUMNS = (
        "ll_split_columns",
        "Local linear splits regress on the chosen covariates, where grf takes the next columns, and y itself.",
    )
    LL_VARIANCE_GROUPS = (
        "ll_variance_groups",
        "Local linear variances compare trees within their own groups, where grf pairs trees of different ones.",
    )
    RESIDUAL_CONFOUNDING = (
        "residual_confounding",
        "The estimated nuisances left enough confounding to move the effect by over a standard error, "
        "so they were corrected by a cross-fitted ridge regression.",
    )
    CORRECTED_AVERAGE = (
        "corrected_average",
        "The nuisances both miss a pattern in the covariates, which would bias the average, "
        "so for it alone they were corrected by a cross-fitted ridge regression.",
    )
    FEW_CLUSTERS = (
        "few_clusters",
        "The effective number of clusters is below 20, where grf's intervals are too short, "
        "so they rest on Student's t, and an average's variance on the jackknife.",
    )
    UNEQUAL_SCALES = (
        "unequal_scales",
        "Columns differ more than tenfold in scale, so that in R the largest alone would choose the neighbours "
        "or the splits. They were standardised for that choice.",
    )
    PROBIT_WEIGHTS = (
        "probit_weights",
        "The weights of a binary outcome are sampling weights, where dbarts takes them as precisions of the "
        "latent variable, which distorts the probabilities.",
    )
    MISSING_COVARIATES = (
        "missing_covariates",
        "Rows with missing covariates were kept, and the trees can split on the gaps, where dbarts drops those rows.",
    )
    INTERCEPT_WEIGHTS = (
        "intercept_weights",
        "The random intercepts were drawn with the rows' weights, where rbart_vi ignores them and shrinks wrongly.",
    )
    TAU_UPDATE = (
        "tau_update",
        "The intercepts' spread was drawn by a plain slice sampler, where rbart_vi's is biased with few clusters, "
        "and breaks down on very small or large scales.",
    )
    PROBIT_SIGMA = (
        "probit_sigma",
        "Under probit the trees were fitted with the stated sigma, where xbart and setSigma take half of it.",
    )
    SIGMA_PRIOR = (
        "sigma_prior",
        "The prior on sigma still rests on sigest, where dbarts' setModel puts the outcome's range in its place.",
    )
    SQUARED_RESIDUALS = (
        "squared_residuals",
        "The sums of squared residuals are in the outcome's units, where dbarts' are divided by its range.",
    )
    WEIGHTED_LOSS = (
        "weighted_loss",
        "The weighted rmse is the root of a weighted mean, where xbart's shrinks as the weights or the rows grow.",
    )
    POSTERIOR_WEIGHTS = (
        "posterior_weights",
        "The average follows the weights but not their scale, where bartCause's cate ignores them "
        "and its noise variance grows with their scale.",
    )
    UNSCALED_ERROR = (
        "unscaled_error",
        "The whole standard error is in the outcome's units, where bartCause leaves part of it on a scale from 0 to 1.",
    )
    INFLUENCE_FUNCTION = (
        "influence_function",
        "The residuals were weighted as the efficient influence function has them, where bartCause's weights for all "
        "rows and for the controls are others, and its p.weight for all rows uses no propensity.",
    )
    FORBIDDEN_ACTIONS = (
        "forbidden_actions",
        "An action with a reward of minus infinity, or nearly so, was ruled out for that row, "
        "where policytree's running sums break down.",
    )
    SKIPPED_CUTS = (
        "skipped_cuts",
        "Every cut of a covariate with few or common values was tried, where policytree's split.step skips some.",
    )
    USELESS_SPLITS = (
        "useless_splits",
        "Splits that add nothing to the reward were left out, where policytree keeps them.",
    )
    DOUBLED_SCORES = (
        "doubled_scores",
        "The arms' scores differ by the effect, where policytree's differ by twice that and so halve any cost.",
    )
    CURVE_AREA = (
        "curve_area",
        "This is the area between the curves, where maq takes a mean over their steps.",
    )
    UNEQUAL_HALVES = (
        "unequal_halves",
        "Clusters or rows differ in weight, so each half-sample was reweighted, where maq doubles it "
        "and overstates the errors.",
    )
    TIED_REWARDS = (
        "tied_rewards",
        "Rows that tie in reward for their cost share the budget evenly, or follow the tie-breaker as it is, "
        "where maq follows the order of rows.",
    )
    FIRST_STEP = (
        "first_step",
        "A spend below the first step buys its share of that step, where maq gives 0.",
    )
    CENSORING_COVARIATE = (
        "censoring_covariate",
        "Censoring in the design type5 follows the first covariate, where grf recycles the first row.",
    )
