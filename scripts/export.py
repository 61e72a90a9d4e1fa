"""python scripts/export.py --help"""

from bptorch.cli.export import main

if __name__ == "__main__":
    main()
