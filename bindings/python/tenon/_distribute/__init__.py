"""Training and inference on Ray. Workers and shards are plain classes, which know nothing of it."""
