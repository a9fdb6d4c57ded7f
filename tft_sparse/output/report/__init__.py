"""report.html: what a job wrote, gathered as it wrote it. No TensorFlow here."""
