"""Loss functions for boosting. Each defines derivatives, a link, an initial score and a leaf value rule."""
