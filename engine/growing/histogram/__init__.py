"""The gradient boosting grower, on histograms of gradients: leaf-wise, depth-wise or oblivious.

A row's gradient and hessian are the fixed-point halves of one int64. So a bin update is one addition, a
sibling's histogram is an exact subtraction, and the tree is identical for any number of threads. A node for
which the inherited scale is too coarse is rescaled. Leaf values are computed from floating-point sums.

Every thread of a team runs the same kernel and makes the same decisions, on a private copy of the nodes.
Each partitions its shard of the rows, and searches its range of the columns.
"""
