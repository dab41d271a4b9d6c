"""This package makes and sends the message of `--notify`. `farm/launch/notifier.py` puts its parts together."""
