"""Other tools' problem files. Each format is put into flat records in hipBLASLt's words, which `records` reads."""
