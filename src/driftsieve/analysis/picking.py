"""The rows most worth labelling."""


class Picker:
    pass
