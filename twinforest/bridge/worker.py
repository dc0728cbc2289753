"""The process that hosts R. It runs as a script under R's own Python, so it imports nothing of ours.

Requests and replies are pickles of built-in types alone, since the two sides' numpy may differ.
An array travels as the tuple (shape, column-major float64 bytes), and text as text.
"""

import os
import pickle
import shutil
import sys
import threading
import time
from pathlib import Path
from typing import Any

_PARENT_CHECK_SECONDS = 0.2


def main() -> None:
    # From here on, whatever R prints goes to stderr and cannot corrupt a reply.
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    threading.Thread(target=_exit_with_parent, args=(int(sys.argv[1]),), daemon=True).start()

    from rpy2 import rinterface
    from rpy2.rinterface_lib import embedded

    embedded.set_initoptions(("twinforest", "--vanilla", "--quiet"))
    rinterface.initr(interactive=False)
    for source in sorted((Path(__file__).parent / "r").glob("*.R")):
        rinterface.baseenv["sys.source"](str(source), rinterface.globalenv)
    while True:
        try:
            function, arguments = pickle.load(sys.stdin.buffer)
        except EOFError:
            return
        reply = rinterface.globalenv["answer"](function, _to_r(arguments, rinterface))
        pickle.dump(_from_r(reply, rinterface), replies, protocol=4)
        replies.flush()


def _exit_with_parent(parent: int) -> None:
    """An idle worker sees its input close, but a busy one would finish its fit first."""
    while os.getppid() == parent:
        time.sleep(_PARENT_CHECK_SECONDS)
    shutil.rmtree(os.environ["TMPDIR"], ignore_errors=True)
    os._exit(1)


def _to_r(value: Any, r: Any) -> Any:
    if value is None:
        return r.NULL
    if isinstance(value, bool):
        return r.BoolSexpVector([value])
    if isinstance(value, int | float):
        return r.FloatSexpVector([value])
    if isinstance(value, str):
        return r.StrSexpVector([value])
    if isinstance(value, bytes):
        return r.ByteSexpVector.from_memoryview(memoryview(value)) if value else r.ByteSexpVector([])
    if isinstance(value, list):
        return r.StrSexpVector(value)
    if isinstance(value, dict):
        named = r.ListSexpVector([_to_r(item, r) for item in value.values()])
        if value:
            named.names = r.StrSexpVector(list(value))
        return named
    shape, data = value
    numbers = r.FloatSexpVector.from_memoryview(memoryview(data).cast("d")) if data else r.FloatSexpVector([])
    if len(shape) > 1:
        numbers.do_slot_assign("dim", r.IntSexpVector(shape))
    return numbers


def _from_r(value: Any, r: Any) -> Any:
    """`plain` in session.R has reduced the value to named lists, text and doubles."""
    if value.typeof == r.RTYPES.NILSXP:
        return None
    if value.typeof == r.RTYPES.VECSXP:
        return {name: _from_r(value[place], r) for place, name in enumerate(value.names)} if len(value) else {}
    if value.typeof == r.RTYPES.STRSXP:
        return [str(text) for text in value]
    has_shape = "dim" in value.list_attrs()
    shape = tuple(value.do_slot("dim")) if has_shape else (len(value),)
    flat = r.baseenv["as.vector"](value)
    return shape, flat.memoryview().tobytes() if len(flat) else b""


if __name__ == "__main__":
    main()
