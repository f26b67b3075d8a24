"""From files, frames and arrays to the pieces that become partitions."""
