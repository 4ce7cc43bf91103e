"""What happened to objects.

A change passes `entries`, `queue`, `recorder`, `recording` and `spans` in this order, and `queries` finds it.
"""
