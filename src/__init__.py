"""Neural networks that compute functions of matrices."""
