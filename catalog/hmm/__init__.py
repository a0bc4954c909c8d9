"""Profile hidden Markov models that follow HMMER 3 (Eddy, PLoS Comput Biol 7:e1002195, 2011), at any SIMD width."""
