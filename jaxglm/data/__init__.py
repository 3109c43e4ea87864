"""Users' arrays become checked slabs of rows."""

__all__: list[str] = []
