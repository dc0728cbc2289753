"""How R's failures and warnings reach Python."""


class BridgeError(RuntimeError):
    """R could not give an answer."""


class RSetupError(BridgeError):
    """R could not be installed, found or started. The message says what to set."""


class RWorkerDied(BridgeError):
    """The R process ended before it answered. The next call starts a new one."""


class RError(BridgeError):
    """R raised an error. The message is R's."""


class RWarning(UserWarning):
    """R gave a warning. The message is R's."""
