"""`python -m torchsal`."""

from torchsal.cli import main

if __name__ == "__main__":
    main(prog_name="torchsal")
