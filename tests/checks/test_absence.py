import pytest

from signoff._checks.absence import positive_control


@pytest.mark.parametrize("flags", ["-tpy", "-t py", "--type py", "--type=py", "-g'*.py'", "-g '*.py'"])
def test_the_control_keeps_a_filter_and_the_place_that_was_searched(flags):
    assert positive_control("rg", f"{flags} TODO src") == f"rg -l {flags} -e ^ -- src >/dev/null"
