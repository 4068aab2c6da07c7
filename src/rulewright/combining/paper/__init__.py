"""PROFESS and GRADIENT, the combiners of Tsakonas and Gabrys."""
