import numpy as np
import pytest

from driftsieve.data.arrays import to_dataset
from driftsieve.detector.calibration import benign_rows_needed
from driftsieve.workflows.held_out import plan_rows


@pytest.mark.parametrize("n_groups", range(4, 16))
def test_as_many_groups_are_held_out_as_the_false_alarm_rate_takes(n_groups):
    rows = np.arange(8000)
    data, _ = to_dataset(rows[:, None], rows % 17 < 5, groups=rows % n_groups)
    plan = plan_rows(data, 0.002, seed=0)
    assert np.count_nonzero(~data.is_attack[plan.calibration]) >= benign_rows_needed(0.002)
    assert not set(data.groups[plan.calibration]) & set(data.groups[plan.final])
