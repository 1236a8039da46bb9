"""Table files: parsing, type inference, profiling and writing."""
