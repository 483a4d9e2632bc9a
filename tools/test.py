"""The same as `mmsiou test`, under the name that MMRotate's launch scripts expect."""

import sys

from mmsiou.cli import main

if __name__ == "__main__":
    sys.exit(main(["test", *sys.argv[1:]]))
