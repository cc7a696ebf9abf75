"""Learn from verdicts to drop a recurring false positive, without forgetting any lesion."""
