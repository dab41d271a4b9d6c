"""One module per output format. They render a summary and decide nothing."""
