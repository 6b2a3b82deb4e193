"""Compiled numerical loops: arrays in, arrays out.

Start with `compiler`, which has the decorators, and `rows`, which gives dense and sparse rows one
interface. `addresses`, `bits` and `vectors` add machine instructions that numba lacks.
"""
