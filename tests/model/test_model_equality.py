import pickle

import bayeskit as bk


def test_models_are_equal_by_value():
    batch = bk.coin_bias(5, 9, "Beta(2, 2)")
    assert len({batch, bk.coin_bias(2, 4, bk.Beta(2, 2)).update(heads=3, tails=5)}) == 1
    assert batch not in [bk.coin_bias(5, 9), bk.coin_bias(5, 9, "Beta(2, 2)", stop="tails"), None]
    groups = bk.hierarchical_normal([1, 2], [3, 4], groups=["A", "B"])
    assert groups == pickle.loads(pickle.dumps(groups)) != bk.hierarchical_normal([1, 2], [3, 4])
