"""Raw files, pipes and frames as chunks, with a folder for each kind of reader."""
