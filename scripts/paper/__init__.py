"""The claims of "Benign overfitting in ridge regression", measured and judged."""
