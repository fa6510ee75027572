"""Loading and saving SavedModels."""
