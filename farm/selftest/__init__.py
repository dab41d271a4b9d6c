"""Shows that the checks work on the device at hand, by planting known faults in its real kernel."""
