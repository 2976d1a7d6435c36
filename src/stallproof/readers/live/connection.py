"""GET, within a limit of time and of size, with each failure put in words."""

import json
import logging
import ssl
import threading
from collections.abc import Mapping
from concurrent.futures import Future
from typing import Self

import httpx

from stallproof.readers.files import check_nesting
from stallproof.readers.live.address import Address
from stallproof.spec.errors import MAX_FILE_BYTES, InputError

log = logging.getLogger(__name__)

REPLY_SECONDS = 5.0
_MOST_REDIRECTS = 3


class NoReply(InputError):
    """The server could not be read. `status` is set where it answered with an error."""

    status: int | None = None


class Connection:
    """Connects straight to the address, whatever proxy the environment names."""

    def __init__(self, headers: Mapping[str, str]) -> None:
        self._client = httpx.Client(
            # A compressed reply could grow past the limit before its size is seen.
            headers={**headers, "Accept-Encoding": "identity"},
            timeout=REPLY_SECONDS,
            verify=ssl.create_default_context(),
            trust_env=False,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._client.close()

    def json(self, address: Address) -> object:
        data = self.get(address)
        try:
            document: object = json.loads(data)
        except (ValueError, RecursionError):
            raise NoReply("the reply is not JSON, so this is not Triton's HTTP port", str(address)) from None
        check_nesting(document, str(address))
        return document

    def get(self, address: Address) -> bytes:
        """The client's own timeout starts again with each byte, so a thread holds the whole reply to the limit."""
        reply: Future[bytes] = Future()

        def read() -> None:
            try:
                reply.set_result(self._follow(address))
            except Exception as error:
                reply.set_exception(error)

        threading.Thread(target=read, daemon=True).start()
        try:
            return reply.result(REPLY_SECONDS)
        except (TimeoutError, httpx.TimeoutException):
            raise NoReply(f"no complete reply within {REPLY_SECONDS:g} s", str(address)) from None
        except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
            raise NoReply(_in_words(error), str(address)) from None

    def _follow(self, address: Address) -> bytes:
        url = httpx.URL(address.with_secrets)
        for _ in range(_MOST_REDIRECTS + 1):
            with self._client.stream("GET", url) as response:
                if not response.next_request:
                    return _body(response, address)
                target = response.next_request.url
            if not _stays_on_the_server(url, target):
                elsewhere = f"{target.scheme}://{target.netloc.decode()}"
                raise NoReply(f"it redirects to {elsewhere}, which is not followed: give that address", str(address))
            url = target.copy_with(userinfo=url.userinfo)
        raise NoReply(f"it redirects more than {_MOST_REDIRECTS} times", str(address))


def _stays_on_the_server(url: httpx.URL, target: httpx.URL) -> bool:
    same_service = (url.scheme, url.port) == (target.scheme, target.port)
    upgrade = (url.scheme, url.port, target.scheme, target.port) == ("http", None, "https", None)
    return url.host == target.host and (same_service or upgrade)


def _body(response: httpx.Response, address: Address) -> bytes:
    if response.status_code != httpx.codes.OK:
        answer = f"it answers {response.status_code} {httpx.codes.get_reason_phrase(response.status_code)}".strip()
        if response.status_code in (httpx.codes.UNAUTHORIZED, httpx.codes.FORBIDDEN):
            answer += '. Pass its credentials, as in --header "Authorization: Bearer TOKEN"'
        error = NoReply(answer, str(address))
        error.status = response.status_code
        raise error
    if response.headers.get("Content-Encoding", "identity") != "identity":
        raise NoReply("the reply is compressed, although it was asked not to be", str(address))
    body = bytearray()
    for chunk in response.iter_raw():
        body += chunk
        if len(body) > MAX_FILE_BYTES:
            raise NoReply(f"the reply is past the size limit of {MAX_FILE_BYTES // 2**20} MiB", str(address))
    return bytes(body)


def _in_words(error: BaseException) -> str:
    cause: BaseException | None = error
    while cause and not isinstance(cause, OSError):
        cause = cause.__cause__ or cause.__context__
    match cause:
        case ssl.SSLCertVerificationError():
            why = cause.verify_message
            return f"its TLS certificate is not trusted ({why}). Set SSL_CERT_FILE to its authority's certificate"
        case ssl.SSLError():
            return f"the TLS handshake failed ({cause.reason}). If this port has no TLS, write http://"
        case ConnectionRefusedError():
            return "the connection was refused. Is the server running, and is this its port?"
        case OSError() if isinstance(error, httpx.ConnectError):
            return f"cannot connect: {cause.strerror or cause}"
    if isinstance(error, httpx.InvalidURL | UnicodeError):
        return "this is not a valid URL"
    return "the connection ended with no HTTP reply. If this port has TLS, write https://. If it is gRPC's, give HTTP's"
