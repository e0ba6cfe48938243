"""`python -m fvtoolkit` is `fvtool`."""

from fvtoolkit.cli import main

main(prog_name="fvtool")
