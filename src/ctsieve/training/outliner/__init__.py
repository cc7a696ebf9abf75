"""The outliner: a small network for a lesion's outline, type and solid part."""
