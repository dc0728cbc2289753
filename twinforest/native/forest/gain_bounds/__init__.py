"""How screening bounds each splitting rule's gain. A rule without a gain bound has all its candidates searched."""
