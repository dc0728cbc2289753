"""The process that hosts R. It runs as a script under R's own Python, so it imports nothing of ours.

Requests and replies are pickles of built-in types alone, since the two sides' numpy may differ.
An array travels as the tuple (shape, column-major float64 bytes), and text as text. A call sends back any number of
("stdout", text) and ("stderr", text) as R prints, and last ("reply", value).
"""

import contextlib
import functools
import os
import pickle
import queue
import shutil
import sys
import threading
import time
from pathlib import Path
from typing import IO, Any

_PARENT_CHECK_SECONDS = 0.2


def main() -> None:
    # From here on, R can neither read a request nor corrupt a reply.
    requests, replies, own_folder = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb"), os.environ["TMPDIR"]
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    waiting: queue.SimpleQueue[Any] = queue.SimpleQueue()
    threading.Thread(target=_read_requests, args=(requests, waiting, own_folder), daemon=True).start()
    threading.Thread(target=_watch_parent, args=(int(sys.argv[1]), own_folder), daemon=True).start()

    from rpy2 import rinterface
    from rpy2.rinterface_lib import callbacks, embedded

    def send(*message: Any) -> None:
        pickle.dump(message, replies, protocol=4)
        replies.flush()

    embedded.set_initoptions(("twinforest", "--vanilla", "--quiet"))
    rinterface.initr(interactive=False)
    callbacks.consolewrite_print = functools.partial(send, "stdout")
    callbacks.consolewrite_warnerror = functools.partial(send, "stderr")
    # Our functions stand apart from the user's workspace, so that neither can hide or remove the other's.
    ours = rinterface.baseenv["new.env"](parent=rinterface.baseenv["parent.env"](rinterface.globalenv))
    for source in sorted((Path(__file__).parent / "r").glob("*.R")):
        rinterface.baseenv["sys.source"](str(source), ours)
    while True:
        function, arguments, folder = waiting.get()
        os.chdir(folder or own_folder)
        reply = ours["answer"](function, _to_r(arguments, rinterface))
        os.chdir(own_folder)  # Windows would refuse to delete a folder of the user's that the worker stayed in.
        send("reply", _from_r(reply, rinterface))
        del arguments, reply


def _read_requests(requests: IO[bytes], waiting: queue.SimpleQueue[Any], own_folder: str) -> None:
    """The pipe closes when the parent dies. A thread notices that even in the middle of a fit."""
    with contextlib.suppress(EOFError, pickle.UnpicklingError):
        while True:
            waiting.put(pickle.load(requests))
    _exit(own_folder)


def _watch_parent(parent: int, own_folder: str) -> None:
    """A forked child of the parent would keep the pipe open."""
    while os.name != "posix" or os.getppid() == parent:
        time.sleep(_PARENT_CHECK_SECONDS)
    _exit(own_folder)


def _exit(own_folder: str) -> None:
    shutil.rmtree(own_folder, ignore_errors=True)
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
    """`plain` in session.R has reduced the value to named lists, text, bytes and doubles."""
    if value.typeof == r.RTYPES.NILSXP:
        return None
    if value.typeof == r.RTYPES.VECSXP:
        return {name: _from_r(value[place], r) for place, name in enumerate(value.names)} if len(value) else {}
    if value.typeof == r.RTYPES.STRSXP:
        return [str(text) for text in value]
    if value.typeof == r.RTYPES.RAWSXP:
        # rpy2 offers no view of bytes, and takes microseconds for each one that is read singly.
        return r.openrlib.ffi.buffer(r.openrlib.rlib.RAW(value.__sexp__._cdata), len(value))[:]
    has_shape = "dim" in value.list_attrs()
    shape = tuple(value.do_slot("dim")) if has_shape else (len(value),)
    flat = r.baseenv["as.vector"](value)
    return shape, flat.memoryview().tobytes() if len(flat) else b""


if __name__ == "__main__":
    main()
