"""``python -m oneflow.distributed.run`` is the launcher, under the name that torchrun has."""

import sys

from oneflow.distributed.launch import main

if __name__ == "__main__":
    sys.exit(main())
