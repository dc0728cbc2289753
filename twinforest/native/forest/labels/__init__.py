"""Labellings: what a node's split should separate. Each implements `statistics.label_rows`."""
