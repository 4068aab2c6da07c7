from sklearn.datasets import make_friedman1
from threadpoolctl import threadpool_limits

from rulewright import FuzzyRuleRegressor


def test_a_deep_search_gives_one_model_on_any_number_of_cores():
    X, y = make_friedman1(6000, noise=0.3, random_state=0)
    models = []
    for cores in (1, 2):
        with threadpool_limits(cores):
            models.append(FuzzyRuleRegressor().fit(X, y).model_)
    assert models[0] == models[1]
