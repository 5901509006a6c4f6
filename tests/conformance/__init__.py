"""Small programs for the faults that converters are known to have."""
