import pytest

from stallproof.readers.server_args import parse_server_args
from stallproof.spec.errors import InputError
from stallproof.spec.triton.config import (
    ResourceLimit,
    ServerConfig,
)


@pytest.mark.parametrize(
    ("args", "server"),
    [
        ("tritonserver --log-verbose 1 \\\n --rate-limit EXECUTION_COUNT", ServerConfig(True)),
        ("--rate-limit=execution_count --rate-limit=off", ServerConfig()),
        ("--rate-limit-resource=R:4 --rate-limit-resource R:2", ServerConfig(False, (ResourceLimit("R", 2),))),
        ("--rate-limit-res='a b:4:1'", ServerConfig(False, (ResourceLimit("a b", 4, 1),))),
    ],
)
def test_server_flags_are_read_as_triton_reads_them(args, server):
    assert parse_server_args(args).server == server


@pytest.mark.parametrize("args", ["--rate-limit", "--rate-limit-resource=R", "--rate-limit-resource=R:x", "'open"])
def test_server_flags_that_triton_refuses(args):
    with pytest.raises(InputError):
        parse_server_args(args)
