"""Tables and formulas become designs. Imported on first use, since pandas is slow to load."""

__all__: list[str] = []
