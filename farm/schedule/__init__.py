"""Which device runs what next. Pure: events in, decisions out."""
