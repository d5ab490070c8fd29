"""The solve for any weights, values and mask: conjugate gradients, preconditioned by multigrid.

Arrays here are `(systems, *size)`, one system for each example and channel. A field is a list of
such arrays, one for each axis in the array's order.
"""
