import sys

from tft_sparse.cli import main

if __name__ == "__main__":
    sys.exit(main())
