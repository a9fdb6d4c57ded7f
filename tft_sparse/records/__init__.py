"""What a job stores: TFRecord shards, their digests and the manifest."""
