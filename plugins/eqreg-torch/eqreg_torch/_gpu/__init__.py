"""Triton kernels and their launchers. Only `failure` can be imported without Triton."""
