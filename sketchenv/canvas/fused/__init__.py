"""The stroke, the score and the crop as Triton kernels, for a GPU. Importing these modules needs Triton.

Their arithmetic is that of `raster`, `score` and `resample`, operation for operation, so they give the same pixels and
the same integer tallies. That holds only if nothing is contracted: launch them with `EXACT`.
"""

EXACT = {"enable_fp_fusion": False}
