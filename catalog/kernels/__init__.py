"""Numba's decorators and cache, the SIMD vector type, and the prefilter scan."""
