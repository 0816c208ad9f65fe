"""Networks, as plain modules: no flags, files or logging."""
