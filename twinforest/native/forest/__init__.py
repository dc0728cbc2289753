"""One grower for all forests. docs/internals.md maps the modules."""
