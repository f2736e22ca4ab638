def update() -> None:
    pass
