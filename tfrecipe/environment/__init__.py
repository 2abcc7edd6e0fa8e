"""Assemble environments from a plan's results, keep them as generations, and test them."""
