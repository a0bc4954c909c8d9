"""Every rule about splits and leaks: one view or audit a file."""
