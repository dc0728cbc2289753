"""The `twinforest` command: parse, call, print."""
