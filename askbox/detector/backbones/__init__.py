"""The pretrained networks: an encoder, a proposer and a segmenter."""
