"""`python -m voxtick.cli`, for where the `voxtick` script is not installed."""

from .main import main

main()
