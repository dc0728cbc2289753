"""Splitting rules, which say what splits are allowed and what they gain, and the exact search for the best one."""
