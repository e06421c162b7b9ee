"""The fast solver, in single precision. Start at `schedule`.

It goes up the values of C by a closed form, then by `trades`, and then by the alternating direction
method of multipliers (ADMM).
"""
