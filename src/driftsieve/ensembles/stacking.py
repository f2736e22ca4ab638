from driftsieve.ensembles.base import SelectingClassifier


class ScenarioStackingClassifier(SelectingClassifier):
    pass
