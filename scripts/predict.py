"""python scripts/predict.py --help"""

from bptorch.cli.predict import main

if __name__ == "__main__":
    main()
