"""Random generators that give the same streams as grf and R."""
