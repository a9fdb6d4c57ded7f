"""The job's steps as PTransforms, for pipelines of your own."""

from tft_sparse.beam.steps import CheckRoundTrip, ReadTable, ReadTFRecords, WriteTFRecords

__all__ = ["CheckRoundTrip", "ReadTFRecords", "ReadTable", "WriteTFRecords"]
