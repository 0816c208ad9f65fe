"""Networks of matrix products that stand in for a matrix function, at any size and with a known error."""
