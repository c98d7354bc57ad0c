"""Ship a checkpoint: download its files, or publish them with a licence and a model card."""
