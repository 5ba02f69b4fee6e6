"""Tuned forms of operations, each tested against the plain one."""
