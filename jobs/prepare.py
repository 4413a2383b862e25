"""For `ray job submit --working-dir . -- python jobs/prepare.py ...`. Takes the arguments of `ttsray prepare`."""

import sys

from ttsray.cli.app import main

if __name__ == "__main__":
    main(["prepare", *sys.argv[1:]])
