"""Relabeling: the labels that a node's split should separate. Each strategy implements `statistics.relabel`."""
