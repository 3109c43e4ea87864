"""Tables and formulas become designs. Imported on first use, since pandas and formulaic are slow to."""

__all__: list[str] = []
