import numpy as np
import pytest

from bptorch.errors import InputError
from bptorch.optimising.expressions import Parser


@pytest.mark.parametrize(
    ("text", "weights"),
    [
        ("heat (°C)", [1, 0, 0, 0, 0, 0, 0]),
        ("2*(Heat - time/4) + 1e1", [2, -0.5, 0, 0, 0, 0, 10]),
        ("-predicted_cost*3 − 'yield'", [0, 0, 0, 0, -1, -3, 0]),
    ],
)
def test_a_weighted_sum(reactor, text, weights):
    np.testing.assert_allclose(Parser(reactor.schema, "maximise", text).objective(), weights)


def test_awkward_names_need_no_quotes(mixture):
    model = mixture.renamed(["a+b", "a", "b, c>=1", "900"], ["产率(%)"])
    texts = "[a+b<=5, a + 2*b, c>=1 >= 900, 900*900 = 产率]"
    first, second, third = Parser(model.schema, "where", texts).conditions()
    assert first.sums.tolist() == [[1, 0, 0, 0, 0, 0]] and first.high == 5
    assert second.sums.tolist() == [[0, 1, 2, 0, 0, 0]] and second.low == 900
    assert third.sums.tolist() == [[0, 0, 0, 900, -1, 0]] and third.text == "900*900 = 产率"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("__import__('os').getcwd()>1", "The model has no"),
        ("yeild>1", "Did you mean yield"),
        ("time*cost>1", "multiplies two columns"),
        ("time/cost>1", "divides by a column"),
        ("time/0>1", "divided by 0"),
        ("time", "needs a comparison"),
        ("time>1,5", "needs a comparison"),
        ("time>2 h", "left over"),
        ("1<2", "names no input"),
        ("catalyst=gold", "No training row had 'gold'"),
        ("2*catalyst>1", "is a category"),
        ("(" * 500 + "time", "the limit is 30"),
    ],
)
def test_what_cannot_be_read_is_refused(reactor, text, message):
    with pytest.raises(InputError, match=message):
        reactor.optimise(where=text)
