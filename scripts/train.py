"""python scripts/train.py --help"""

from bptorch.cli.train import main

if __name__ == "__main__":
    main()
