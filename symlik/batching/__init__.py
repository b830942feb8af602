"""Many fits of one model, in one compiled loop."""

from symlik.batching.fits import Fits
from symlik.batching.many import fit_many
from symlik.batching.resampling import bootstrap

__all__ = ["Fits", "bootstrap", "fit_many"]
