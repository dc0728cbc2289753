"""Where the user's conda fetches conda-forge from, and how: its mirror, certificates and proxies."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from twinforest.bridge.errors import RSetupError

_CHANNEL = "conda-forge"
# Later files override earlier ones, as in conda and mamba.
_FILES = (
    "/etc/conda/.condarc", "/etc/conda/condarc", "$PROGRAMDATA/conda/.condarc", "$CONDA_ROOT/.condarc",
    "$XDG_CONFIG_HOME/conda/.condarc", "~/.config/conda/.condarc", "~/.conda/.condarc", "~/.condarc", "~/.mambarc",
    "$CONDA_PREFIX/.condarc", "$CONDARC", "$MAMBARC",
)  # fmt: skip


@dataclass(frozen=True)
class CondaSettings:
    channel: str
    verify: bool
    environment: dict[str, str]
    """The process's variables, with the certificates and proxies under the names that py-rattler reads."""


def read_conda_settings() -> CondaSettings:
    settings: dict[str, Any] = {}
    for path in (Path(os.path.expandvars(name)).expanduser() for name in _FILES):
        if os.path.isfile(path):
            try:
                settings |= yaml.safe_load(path.read_bytes()) or {}
            except (yaml.YAMLError, TypeError, ValueError) as error:
                raise RSetupError(f"conda's settings in '{path}' cannot be read: {error}") from None
    for name in ("channel_alias", "ssl_verify"):
        settings[name] = os.environ.get(f"CONDA_{name.upper()}") or settings.get(name)

    proxies = {f"{scheme.upper()}_PROXY": str(url) for scheme, url in (settings.get("proxy_servers") or {}).items()}
    environment, verify = {**proxies, **os.environ}, str(settings["ssl_verify"])
    bundle = os.path.expanduser(verify)
    if certificates := bundle if os.path.exists(bundle) else environment.get("REQUESTS_CA_BUNDLE"):
        environment["SSL_CERT_DIR" if os.path.isdir(certificates) else "SSL_CERT_FILE"] = certificates
    return CondaSettings(os.path.expandvars(_channel(settings)), verify.lower() not in ("false", "0"), environment)


def _channel(settings: dict[str, Any]) -> str:
    mirrors = (settings.get("mirrored_channels") or {}).get(_CHANNEL) or []
    listed = [each for each in settings.get("channels") or [] if str(each).rstrip("/").endswith(f"/{_CHANNEL}")]
    base = (settings.get("custom_channels") or {}).get(_CHANNEL) or settings["channel_alias"]
    return next(iter([*mirrors, *listed]), f"{base.rstrip('/')}/{_CHANNEL}" if base else _CHANNEL)
