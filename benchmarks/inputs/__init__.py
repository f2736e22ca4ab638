"""What the benchmarks run on: public data sets, and synthetic tables and logs."""
