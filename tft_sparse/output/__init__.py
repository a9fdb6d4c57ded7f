"""The output folder: its manifest, commit, checks and report. No TensorFlow here."""
