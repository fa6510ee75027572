"""The spellings of TensorFlow 1, where they differ from today's."""
