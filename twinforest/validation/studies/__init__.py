"""Simulation studies: designs × estimators × replications."""
