"""The passes on Spark itself, through PySpark."""
