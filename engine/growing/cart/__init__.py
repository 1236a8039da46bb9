"""CART, one node at a time on one thread, for single trees, forests and AdaBoost.

For each candidate feature, a node's rows are accumulated into a list of entries (nonempty histogram bins)
sorted by code, and one scan of the list finds the best split. The cost depends on the node's size and not on
the number of bins, so the many small nodes of a deep tree are cheap, and exact thresholds only need more bins.
"""
