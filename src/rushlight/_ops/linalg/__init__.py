"""Matrix products, and linear algebra on batches of matrices."""
