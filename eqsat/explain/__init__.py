"""Why a result equals its input, and what saturation spent on it."""
