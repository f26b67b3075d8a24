"""Scoring kernels behind sigsim: blocks in, arrays out. Not a public interface."""
