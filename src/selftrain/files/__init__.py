"""Tables in, model files and predictions out."""
