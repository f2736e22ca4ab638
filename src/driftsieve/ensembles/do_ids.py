from driftsieve.ensembles.base import SelectingClassifier


class DOIDSClassifier(SelectingClassifier):
    pass
