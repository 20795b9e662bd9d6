"""Closed forms of the spectrum, in NumPy. Theorem numbers are those of arXiv:2009.14286v1.

Arguments broadcast against one another, and a formula outside its domain is NaN.
"""
