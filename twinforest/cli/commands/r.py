"""`twinforest r install` and `twinforest r status`."""

from argparse import Namespace
from dataclasses import replace
from typing import Any

from twinforest import bridge
from twinforest.cli.methods import chosen_r
from twinforest.cli.terminal import print_text, to_json


def run(arguments: Namespace) -> int:
    r = replace(chosen_r(arguments), packages=arguments.packages)
    installed = arguments.action == "install" or not r.needs_installing
    status: dict[str, Any] = {
        "source": "installed by twinforest" if r.home is None else "your own",
        "home": str(r.r_home),
        "installed": installed,
        "versions": bridge.versions(r) if installed else {},
    }
    if arguments.json:
        print(to_json(status))
    elif installed:
        print_text(f"R home: {status['home']} ({status['source']})")
        for name, version in status["versions"].items():
            print_text(f"{name}: {version}")
    else:
        wanted = " and ".join([f"grf {r.grf_version}", *r.packages])
        print_text(
            f"R with {wanted} is not installed yet. First use, or `twinforest r install`, "
            f"puts it in {r.r_home.parent.parent}."
        )
    return 0
