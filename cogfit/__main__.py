"""`python -m cogfit` is the `cogfit` command."""

from cogfit.cli import main

if __name__ == "__main__":
    main()
