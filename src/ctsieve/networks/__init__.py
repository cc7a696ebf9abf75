"""The PyTorch modules of the proposer, the experts and the outliner."""
