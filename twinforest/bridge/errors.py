"""How R's failures and warnings reach Python."""


class BridgeError(RuntimeError):
    """R could not give an answer. It is the base of `RSetupError`, `RWorkerDied` and `RError`.

    Examples
    --------
    >>> from twinforest import bridge
    >>> try:
    ...     bridge.run_r("stop('no luck')")
    ... except bridge.BridgeError as error:
    ...     print(type(error).__name__)
    RError
    """


class RSetupError(BridgeError):
    """R could not be installed, found or started. The message says what to set.

    Examples
    --------
    >>> from twinforest import bridge
    >>> try:
    ...     bridge.versions(bridge.R(home="nowhere"))
    ... except bridge.RSetupError as error:
    ...     print(error)
    '...nowhere' is not the home of an R. Set TWINFOREST_R_HOME to what `R RHOME` prints.
    """


class RWorkerDied(BridgeError):
    """The R process ended before it answered. The next call starts a new one.

    Examples
    --------
    >>> from twinforest import bridge
    >>> try:
    ...     bridge.run_r("tools::pskill(Sys.getpid(), tools::SIGKILL)")
    ... except bridge.RWorkerDied:
    ...     print(bridge.run_r("'R is back'"))
    ['R is back']
    """


class RError(BridgeError):
    """R raised an error. The message is R's.

    Examples
    --------
    >>> from twinforest import bridge
    >>> try:
    ...     bridge.run_r("stop('no luck')")
    ... except bridge.RError as error:
    ...     print(error)
    no luck
    """


class RWarning(UserWarning):
    """R gave a warning. The message is R's.

    Examples
    --------
    >>> import warnings
    >>> from twinforest import bridge
    >>> with warnings.catch_warnings(record=True, action="always", category=bridge.RWarning) as caught:
    ...     _ = bridge.run_r("warning('take care')")
    >>> str(caught[0].message)
    'take care'
    """
