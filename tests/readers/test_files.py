import pytest

from stallproof.readers.files import decode

TEXT = "name = 'café'\r\n"


@pytest.mark.parametrize("mark", ["", "\ufeff"], ids=["bare", "marked"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_every_unicode_encoding_gives_the_same_text(encoding, mark):
    """`json.detect_encoding` is not in that module's `__all__`, so this also fails if a later Python drops it."""
    assert decode((mark + TEXT).encode(encoding)) == TEXT


def test_other_bytes_are_refused_or_replaced_as_the_caller_asks():
    with pytest.raises(UnicodeDecodeError):
        decode(TEXT.encode("latin-1"))
    assert decode(TEXT.encode("latin-1"), "replace") == TEXT.replace("é", "\ufffd")
