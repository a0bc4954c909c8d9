"""The bundled sample, the weights of the structure search, and the scripts that generate them."""
