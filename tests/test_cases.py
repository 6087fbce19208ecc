import pytest

from tests.cases import CASES
from tests.support import verdict

pytestmark = pytest.mark.usefixtures("either_path")


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_known_verdict(case):
    for library in case.needs:
        pytest.importorskip(library)
    assert verdict(*case.build(), **case.options) is case.equal
