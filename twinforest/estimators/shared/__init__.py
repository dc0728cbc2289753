"""The estimators' bases, and methods that several of them take into their classes."""
