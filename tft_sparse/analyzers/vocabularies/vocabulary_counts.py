"""The names that the job still imports."""

from tft_sparse.analyzers.vocabularies import beam_steps, counting

WriteVocabularies = beam_steps.WriteFiles
TokenCounter = counting.TokenCounter
merge_partition = counting.merge_partition
write_vocabularies = counting.write_files
