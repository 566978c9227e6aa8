"""Convolution: `_conv2d` checks a call, `_methods` has the ways to run it on a GPU (our kernel or `_cudnn`),
and `_choice` picks among cuDNN's under the limit on workspace.
"""
