"""`python -m eqsat.cli`."""

from eqsat.cli import main

if __name__ == "__main__":
    main()
