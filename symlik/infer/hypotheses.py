from symlik.infer.intervals import Test

__all__ = ["Test"]
