"""The same as `mmsiou train`, under the name that MMRotate's launch scripts expect."""

import sys

from mmsiou.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
