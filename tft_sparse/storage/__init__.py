"""Files on a disk or an object store. Other folders use `files`, which picks the back end."""
