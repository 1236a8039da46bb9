"""File format readers. Each returns a RawTable: named columns before type inference."""
