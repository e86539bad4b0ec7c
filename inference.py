"""The same as `codeformer-evidential restore`."""

from codeformer_evidential.cli import launch

if __name__ == "__main__":
    launch("restore")
