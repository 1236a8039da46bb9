"""Tree growers: `cart` for standalone trees, forests and AdaBoost, and `histogram` for gradient boosting."""
