"""The everyday functions, written on `raw_ops`. Public modules re-export them."""
