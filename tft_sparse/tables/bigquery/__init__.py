"""BigQuery tables, views and queries, read through the Storage Read API."""
