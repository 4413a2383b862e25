"""``ttsray train-tokenizer`` as a Ray job, with the same arguments.

ray job submit --working-dir . -- python jobs/train_tokenizer.py SOURCE --vocab-size 255 --out s3://bucket/tok.json
"""

import sys

from ttsray.cli.app import main

if __name__ == "__main__":
    main(["train-tokenizer", *sys.argv[1:]])
