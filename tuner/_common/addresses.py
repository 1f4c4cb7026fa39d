"""The addresses of stores, servers and schedulers, and keeping their secrets out of sight.

People paste passwords without escaping them, so a URL parser would take a part of one for the
host or the path.
"""

import re
from typing import NamedTuple
from urllib.parse import quote, quote_plus, unquote, unquote_plus

HIDDEN = "***"
DATABASES = ("postgres", "mysql", "mssql")  # how their schemes begin
# A key ends with one of these words. sslkey only names a file.
SECRET_KEY = (
    r"(?!ssl_?key\b)[\w.-]*?"
    r"(?:pass(?:word|wd|phrase)?\d?|pwd|secret|token|key|sig(?:nature)?|credentials?|auth|jwt)"
)
PARAMETER = re.compile(r"[&;](?=[\w.-]+=)")
SECRET_PARAMETER = re.compile(rf"(?i){SECRET_KEY}=(.*)", re.S)
ODBC_SECRET = re.compile(rf"(?i)(?:^|(?<=;))\s*{SECRET_KEY}\s*=\s*(\{{(?:}}}}|[^}}])*}}|[^;]*);?")
QUERY = re.compile(r"(?:^|@)(?:\[[^]]*]|[^:/?#@]*)(?::\d+)?(?:/[^?@]*)?(\?)[\w.-]+=")
HOST_AND_PATH = re.compile(r"/|(?:localhost|[\w-]+(?:\.[\w-]+)+)(?::\d+)?/")


class _Parts(NamedTuple):
    scheme: str  # with its ://
    userinfo: str
    place: str  # the host and the path
    query: str  # with the ? or ; that begins it


def _end_of_userinfo(rest: str) -> int:
    """The last @ that belongs to no parameter, or -1."""
    query = QUERY.search(rest)
    start = query.start(1) if query else len(rest)
    for before_host in re.finditer(r"@[\w.-]+(?::\d+|/)", rest[start:]):
        place = start + before_host.start()
        if not re.search(rf"(?i)[?&;](?:{SECRET_KEY}|odbc_connect)=", rest[start:place]):
            return place + _end_of_userinfo(rest[place + 1 :]) + 1
    return rest.rfind("@", 0, start)


def _parts(address: str) -> _Parts:
    found = re.match(r"(?:jdbc:)?[\w+.-]+://", address)
    scheme = found[0] if found else ""
    rest = address[len(scheme) :]
    # A file's or a proxy's path may hold an @, as in a hub's /user/me@work.org/.
    anonymous = HOST_AND_PATH.match(rest) and not scheme.startswith(DATABASES)
    end = -1 if anonymous else _end_of_userinfo(rest)
    place, *query = re.split(r"(?=[?;#][\w.-]+=)", rest[end + 1 :], maxsplit=1)
    return _Parts(scheme, rest[: max(end, 0)], place, "".join(query))


def _split_secrets(address: str) -> tuple[str, list[str]]:
    """The address without its secrets, and those."""
    scheme, userinfo, place, query = _parts(address)
    user, _, password = userinfo.partition(":")
    # A database finds a saved password by the user's name. Elsewhere the name may be a token.
    named = user and scheme.startswith(DATABASES)
    secrets, kept = [password] if named else [password, user], []
    odbc = re.search(r"(?is)(?<=[?&]odbc_connect=).*?(?=&[\w.-]+=|$)", query)
    if odbc and (passwords := ODBC_SECRET.findall(connection := unquote_plus(odbc[0]))):
        secrets += [password.strip("{}") for password in passwords]
        query = query.replace(odbc[0], quote_plus(ODBC_SECRET.sub("", connection)))
    for parameter in PARAMETER.split(query[1:]):
        if secret := SECRET_PARAMETER.fullmatch(parameter):
            secrets.append(secret[1])
        elif parameter:
            kept.append(parameter)
    if len(kept) < len(PARAMETER.split(query[1:])):
        query = query[0] + "&".join(kept) if kept else ""
    return f"{scheme}{f'{user}@' if named else ''}{place}{query}", list(filter(None, secrets))


def without_passwords(address: str) -> str:
    """The address as it may be saved or shown. It works wherever no password is asked for."""
    return _split_secrets(address)[0]


def same_place(first: str, second: str) -> bool:
    """Whether two addresses differ at most in who signs in."""
    ones, others = (_parts(without_passwords(address)) for address in (first, second))
    places = {(parts.scheme, parts.place.rstrip("/"), parts.query) for parts in (ones, others)}
    return len(places) == 1


def escaped(address: str) -> str:
    """The address as libraries need it, so that they send no part of a password elsewhere."""
    scheme, userinfo, place, query = _parts(address)
    if not (scheme and userinfo):
        return address
    signed = ":".join(quote(part, safe="%") for part in userinfo.split(":", 1))
    return f"{scheme}{signed}@{place}{query}"


def censored(text: str, *addresses: str) -> str:
    """A library's message, without the secrets of these addresses or of any that it quotes."""
    forms = set()
    for address in addresses:
        text = text.replace(address, without_passwords(address))
        for secret in _split_secrets(address)[1]:
            plain = unquote(secret)
            forms |= {secret, plain, quote(plain, safe=""), quote(secret, safe="%")}
            forms |= {piece for piece in re.split(r"[/@:#?&;]", plain) if len(piece) > 2}
    text = re.sub(r"[\w+.-]+://\S+", lambda found: without_passwords(found[0]), text)
    for form in sorted(forms, key=len, reverse=True):
        # Whole words only, or a short password could be read from the gaps that it leaves.
        text = re.sub(rf"(?<![^\W_]){re.escape(form)}(?![^\W_])", HIDDEN, text)
    return text
