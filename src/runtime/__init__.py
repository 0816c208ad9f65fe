"""Device, precision, ranks and signals."""
