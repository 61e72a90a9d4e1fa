"""python scripts/optimise.py --help"""

from bptorch.cli.optimise import main

if __name__ == "__main__":
    main()
