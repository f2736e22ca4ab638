from driftsieve.data.metadata import PAST_STEPS, SHORT_PAST

__all__ = ["PAST_STEPS", "SHORT_PAST"]
