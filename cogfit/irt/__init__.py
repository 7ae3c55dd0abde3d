"""Item response theory: calibrating a bank of test items, and giving adaptive tests from it."""
