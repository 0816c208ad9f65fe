"""What the commands and Python users both call. Only `settings` imports without torch."""
