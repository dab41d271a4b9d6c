"""Other tools' problem files, one module per format."""
