"""Speed and accuracy measurements. See docs/reference/performance.md."""
