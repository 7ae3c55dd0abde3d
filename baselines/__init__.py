"""Other toolkits as cogfit methods, and the benchmarks behind the docs' figures. Not part of the wheel."""
