"""ConnectomeBench2, the successor of the paper's dataset: finished pictures of shapes and EM, in Parquet shards."""
