"""Loading machine code and running programs on the thread pool."""
