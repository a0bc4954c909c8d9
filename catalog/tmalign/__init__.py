"""Structure alignment: a Numba implementation of the TM-align algorithm."""
