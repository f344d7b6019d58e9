"""Each benchmark prints ratios from one run. Run one only when nothing else does."""
