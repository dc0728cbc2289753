"""One grower for all of grf's forests. docs/internals.md maps the modules.

A kind of forest is a labelling (`labels`), a split rule (`rules`) and a leaf summary (`summaries`).
"""
