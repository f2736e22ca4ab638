from driftsieve.learners.base import Learner


class SVM(Learner):
    pass
