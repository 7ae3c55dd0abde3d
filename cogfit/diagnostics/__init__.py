"""Warnings as data: each has a code, and its sentence is made from that."""
