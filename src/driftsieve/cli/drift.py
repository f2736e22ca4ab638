def drift() -> None:
    pass
